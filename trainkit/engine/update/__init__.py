"""One optimizer step: gradients, optimizers, non-finite values, DDP and FSDP."""
