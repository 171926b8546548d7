"""The built-in tasks, each in a module of its registered name."""
