"""Check all that a run needs, and say how to fix what is wrong."""
