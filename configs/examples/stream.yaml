data:
  type: dataset
  train: {type: ./stream.py:Counting, seed: 1}
  dev: {type: ./stream.py:Counting, seed: 2, size: 200}
  target: null
  collate: ./stream.py:pad
model: ./stream.py:NextToken
loss: from_output
optimizer: {type: adam, lr: 1e-2}
trainer:
  max_steps: 600
  validate_every: 100 steps
  clip_grad_norm: 1
