"""From one entry of a .pto file to a launch and its result. Only workers import this."""
