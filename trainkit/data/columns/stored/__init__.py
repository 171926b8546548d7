"""A table that has been read once, and is taken a column and a block of rows at a time."""
