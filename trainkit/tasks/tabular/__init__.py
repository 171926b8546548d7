"""The task `tabular`."""
