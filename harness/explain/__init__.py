"""`pto-harness explain`: one case's lowered IR, with what went wrong marked in it."""
