"""Checks a config against the signatures of its components, then builds its objects."""
