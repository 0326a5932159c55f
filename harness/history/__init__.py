"""`pto-harness report` for many runs: since when a cause is red, and how cost has moved."""
