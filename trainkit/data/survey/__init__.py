"""What `trainkit check` gathers about a split, and what it finds."""
