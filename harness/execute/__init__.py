"""The way of one case through a worker. `task` and `verdict` are light enough for any process."""
