"""Vector, predicate and vector memory ops."""
