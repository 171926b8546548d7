"""Fine-tuning a language model on pairs of a chosen and a rejected answer."""
