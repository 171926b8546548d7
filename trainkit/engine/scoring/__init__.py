"""Loss terms, metrics and their totals, and the evaluation loop."""
