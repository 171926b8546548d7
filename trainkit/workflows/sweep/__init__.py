"""`trainkit sweep`: many runs of one config, ranked on dev."""
