"""From the columns of a table to numbers: what each column holds, and how it is encoded."""
