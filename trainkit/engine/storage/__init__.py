"""The checkpoint and the run folder."""
