"""The built-in tasks, each in a folder of its registered name, whose `task.py` registers it."""
