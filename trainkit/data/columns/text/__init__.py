"""A column of texts: its tokens, its vocabulary and its encoding."""
