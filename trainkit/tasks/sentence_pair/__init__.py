"""The task `sentence_pair`."""
