"""Layers that the built-in models share."""
