# Ten kinds of clothing in grey images of 28 by 28 (Xiao, Rasul and Vollgraf 2017).
data:
  type: image_classification
  train: ${env:TRAINKIT_DATA,../data}/fashion_mnist/train-images-idx3-ubyte.gz
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/fashion_mnist/t10k-images-idx3-ubyte.gz
  flip: alternate
  crop: 0
model: {type: fast_cnn, mirror: true}
loss: {label_smoothing: 0.2}
trainer:
  epochs: 6
  validate_every: 3 epochs
