"""Finds runs, reads what they say of themselves, and judges them. Nothing here imports torch."""
