"""What each op does. docs/simulator-internals.md says how to add one."""
