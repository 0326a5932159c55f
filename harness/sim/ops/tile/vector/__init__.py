"""Tile ops of the vector core."""
