# An MLP on the 8x8 digits that ship with scikit-learn. `make demo` runs this.
data:
  type: dataset
  train: ./examples/digits.py:Digits
  dev: 0.15
  test: 0.15
  batch_size: 32
model: {type: mlp, hidden: [128, 64], dropout: 0.1}
loss: cross_entropy
optimizer: {type: adamw, lr: 5e-3}
scheduler: {type: cosine, warmup: 1 epoch}
metrics: [accuracy, macro_f1]
trainer:
  epochs: 15
  print_every_step: 100
