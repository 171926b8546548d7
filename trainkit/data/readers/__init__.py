"""From a file to records with line numbers. A reader knows formats, and nothing of any task."""
