# The Shakespeare recipe with a narrower model, for half an epoch.
base: tinyshakespeare.yaml
model: {embedding_dim: 64, num_heads: 2}
trainer: {max_steps: 490}
