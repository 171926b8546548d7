"""The mechanics of training, on plain objects. It knows no YAML and no task."""
