"""Loading, predicting on and resuming with many texts."""
