"""SIMT functions. All threads of a launch run in step, as arrays with a row for each thread."""
