"""Check all that a run needs, and say how to mend what is wrong."""
