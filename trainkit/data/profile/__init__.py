"""What `trainkit init` knows of a file, from which each task makes its guess."""
