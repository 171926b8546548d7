"""A trained model: records in, predictions out."""
