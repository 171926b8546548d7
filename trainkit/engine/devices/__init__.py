"""Hardware, precision, process groups and randomness."""
