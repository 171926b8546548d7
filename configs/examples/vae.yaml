data:
  type: dataset
  train: {type: ./digits.py:Digits, labels: false}
  dev: 0.1
  batch_size: 64
model: {type: ./vae.py:Vae, latent: 8}
optimizer: {type: adam, lr: 3e-3}
trainer:
  epochs: 60
  validate_every: 5 epochs  # the first comes after the warm-up, so every dev loss has the same weights
  print_every_step: 100
extensions:
  - {type: schedule, attribute: model.kl_weight, start: 0, end: 1, over: 4 epochs}
  - {type: ./vae.py:write_samples, trigger: 20 epochs}
