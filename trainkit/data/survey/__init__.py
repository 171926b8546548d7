"""What `trainkit check` gathers about a split, and what it finds."""

from trainkit.data.survey.survey import Item, Split, Survey

__all__ = ["Item", "Split", "Survey"]
