# First write the tokens: python configs/examples/token_gpt.py TEXT_FILE
data:
  type: dataset
  train: {type: ./token_gpt.py:Windows, path: tokens/train.bin, length: "${model.length}"}
  dev: {type: ./token_gpt.py:Windows, path: tokens/dev.bin, length: "${model.length}"}
  batch_size: 16
  max_dev_batches: 20
model: {type: ./token_gpt.py:Gpt, vocab_size: 256, length: 64}
loss: cross_entropy
optimizer: {type: adamw, lr: 3e-3, weight_decay: 0.1}
trainer:
  max_steps: 1000
  validate_every: 200 steps
  clip_grad_norm: 1
