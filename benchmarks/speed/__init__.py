"""trainkit against hand-written loops and other trainers."""
