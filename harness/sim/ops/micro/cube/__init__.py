"""The cube core: GM to L1, L1 to L0A and L0B, the matrix product, and the way out of L0C."""
