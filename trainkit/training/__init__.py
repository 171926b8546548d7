"""The Trainer and the Evaluator, with all that starts, stops and extends a run."""
