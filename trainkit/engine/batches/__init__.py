"""From a dataset to batches: the sampler, workers and streams."""
