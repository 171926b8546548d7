"""The task `sequence_labeling`."""
