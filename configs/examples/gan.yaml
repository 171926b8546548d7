data:
  type: dataset
  train: {type: ./digits.py:Digits, labels: false}
  dev: 0.2
  batch_size: 64
model: ./gan.py:Gan
optimizer:
  - {type: adam, name: discriminator, params: discriminator, lr: 2e-3, betas: [0.5, 0.99]}
  - {type: adam, name: generator, params: generator, lr: 2e-3, betas: [0.5, 0.99]}
metrics: [./gan.py:MomentGap]
trainer:
  updater: ./gan.py:alternate
  epochs: 150
  validate_every: 10 epochs
  print_every_step: 230
