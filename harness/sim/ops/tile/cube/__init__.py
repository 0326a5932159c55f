"""Tile ops of the cube core, and the pipes between the cores."""
