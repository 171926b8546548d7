"""The log of a run, and the writers that take its records."""
