data:
  type: dataset
  train: {type: benchmarks.speed.mlp:points}
model: {type: benchmarks.speed.mlp:Net}
loss: cross_entropy
