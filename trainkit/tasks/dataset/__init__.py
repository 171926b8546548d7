"""The task `dataset`."""
