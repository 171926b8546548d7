"""One text in, another text out."""
