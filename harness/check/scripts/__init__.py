"""Runs a torch-npu script on the simulator. Only `check` imports this, in a worker of its own."""
