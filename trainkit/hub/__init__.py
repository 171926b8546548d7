"""Models on the Hugging Face hub or in a folder: their files and their architectures."""
