"""Loads, merges, overrides and interpolates configs, and remembers where each value came from."""
