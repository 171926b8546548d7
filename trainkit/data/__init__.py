"""From files and users' datasets to samples: `readers` give records, and `tasks` turn them into tensors."""
