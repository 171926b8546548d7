"""The columns of a table that a network of their own turns into vectors: texts and images."""
