"""The ops that every target has: scalars, pointers and synchronisation."""
