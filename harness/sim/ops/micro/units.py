"""The unit in which the micro-ops count."""

# A vector register is eight blocks, and a row of a fractal is one. That is part of what these ops
# mean, so it is the same on every target that has them.
BLOCK_BYTES = 32
