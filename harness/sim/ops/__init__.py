"""The ops, by family. Each module registers its own; docs/simulator-internals.md says how."""
