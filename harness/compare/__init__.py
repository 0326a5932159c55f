"""`pto-harness compare`: what changed between two runs."""
