"""The columns that a model predicts, for every task with a `label`: their options, cells, kinds and targets."""
