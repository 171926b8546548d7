"""Fine-tuning SmolLM2 on the instructions, and writing with it. The comparisons need `pip install trl`."""
