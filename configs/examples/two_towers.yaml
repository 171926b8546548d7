# The update is the same with trainer.micro_batch_size=16, or with trainer.processes=2.
data:
  type: dataset
  train: {type: ./digits.py:Digits, labels: false}
  dev: 0.15
  batch_size: 64
model: ./two_towers.py:TwoTowers
loss: {type: info_nce, temperature: 0.1, learn_temperature: true}
optimizer: {type: adam, lr: 3e-3}
trainer:
  epochs: 20
