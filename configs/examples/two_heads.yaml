data:
  type: dataset
  train: {type: ./two_heads.py:Rings, size: 4000}
  dev: {type: ./two_heads.py:Rings, size: 500}
  target: [quadrant, radius, has_radius]
  batch_size: 64
model: ./two_heads.py:TwoHeads
loss:
  - {type: cross_entropy, name: quadrant, output: quadrant, target: quadrant}
  - {type: mse, name: radius, output: radius, target: radius, mask: has_radius, weight: 2}
optimizer: {type: adam, lr: 3e-3}
metrics:
  - {type: accuracy, output: quadrant, target: quadrant}
  - {type: mae, name: radius_mae, output: radius, target: radius, mask: has_radius}
trainer:
  epochs: 10
  monitor: loss
