# For advice.py.
data:
  type: dataset
  train: ../configs/examples/digits.py:Digits
  dev: 0.2
model: ./badly_scaled.py:BadlyScaled
loss: cross_entropy
scheduler: {type: cosine, warmup: 5%}
trainer:
  epochs: 30
