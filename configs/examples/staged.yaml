# To start from an earlier run's weights, add trainer.init_from=RUN.
data: {type: dataset, train: ./digits.py:Digits, dev: 0.15, batch_size: 64}
model: ./staged.py:Staged
loss: cross_entropy
optimizer:
  type: adamw
  lr: 1e-2
  weight_decay: 0.1
  groups: [{ndim: 1, weight_decay: 0}, {params: lower, lr: 3e-3}]
scheduler: {type: cosine, until: 4 epochs, final_factor: 0.1}
metrics: [accuracy]
trainer:
  epochs: 6
  freeze: [{params: upper, until: 1 epoch}, {params: lower, until: 2 epochs}]
