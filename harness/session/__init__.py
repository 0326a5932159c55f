"""A run from options to `Run`: the one engine behind the command line and pytest."""
