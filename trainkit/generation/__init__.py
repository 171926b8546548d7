"""Writes text a token at a time, for a batch of prompts: greedily, by sampling, or with beams."""
