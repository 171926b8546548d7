"""What it costs to load large tables and to predict on them."""
