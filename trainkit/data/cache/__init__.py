"""Encoded data on disk, so that it is made once and then mapped into memory by whoever needs it."""

from trainkit.data.cache.entries import Build, Entry, cached
from trainkit.data.cache.writer import Writer

__all__ = ["Build", "Entry", "Writer", "cached"]
