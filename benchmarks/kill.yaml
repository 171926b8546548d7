# For kill.py: BatchNorm, dropout, augmentation, workers, EMA, a plateau scheduler and early stopping.
data:
  type: dataset
  train: {type: ./noisy_digits.py:NoisyDigits, start: 0, stop: 1200}
  dev: {type: ./noisy_digits.py:NoisyDigits, start: 1200, stop: 1500}
  test: {type: ./noisy_digits.py:NoisyDigits, start: 1500, stop: 1797}
  workers: 2
model: {type: mlp, hidden: [256, 128], batch_norm: true, dropout: 0.2}
loss: cross_entropy
optimizer: {type: adamw, lr: 1e-2}
scheduler: {type: plateau, patience: 1, factor: 0.5}
metrics: [accuracy]
trainer:
  epochs: 30
  print_every_step: 7
  validate_every: 20 steps
  checkpoint_every: 11 steps
extensions:
  - {type: ema, decay: 0.95}
  - {type: early_stopping, patience: 4}
