"""Finds the mistakes in a config that take no data to find, before anything is built."""
