data:
  type: dataset
  train: {type: ./segmentation.py:Shapes, size: 1000}
  dev: {type: ./segmentation.py:Shapes, size: 100}
  batch_size: 16
model: ./segmentation.py:small_net
loss: {type: cross_entropy, ignore_index: 255, class_weight: [1, 2, 2]}
optimizer: {type: adamw, lr: 1e-2}
scheduler: {type: cosine, warmup: 5%}
metrics:
  - ./segmentation.py:MeanIou
  - {type: accuracy, name: pixel_accuracy, ignore_index: 255}
trainer:
  epochs: 8
