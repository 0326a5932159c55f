"""The micro-ops that ptoas lowers tile ops to: DMA here, and a package for each unit."""
