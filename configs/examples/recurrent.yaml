data:
  type: dataset
  train: {type: ./recurrent.py:Lanes, windows: 30, lanes: "${data.batch_size}"}
  dev: {type: ./recurrent.py:Lanes, windows: 10, lanes: "${data.batch_size}"}
  batch_size: 16
  shuffle: false
model: ./recurrent.py:Recurrent
loss: cross_entropy
optimizer: {type: adam, lr: 2e-2}
trainer:
  epochs: 4
  clip_grad_norm: 0.25
