"""Mutants of the passes that insert sync and place tiles. They edit the output of ptoas."""
