"""`pto-harness check`: a .pto file or a script as a case, with no case function and no golden."""
