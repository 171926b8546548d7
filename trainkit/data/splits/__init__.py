"""Train, dev and test: each is a file, or a share held out of the training file."""
