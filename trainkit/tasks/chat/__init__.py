"""Fine-tuning a language model on dialogues."""
