# Fashion-MNIST for a CPU: 200 steps see 6,400 of the training images, at 64 by 64 where the model knows 224 by 224.
base: ../fashion_mnist.yaml
data:
  dev: 0.02
  image_size: 64
  flip: false
  crop: 0.05
model: {type: pretrained, name: microsoft/resnet-18}
loss: {label_smoothing: 0.1}
optimizer: {lr: 5e-4}  # for so few steps
trainer:
  max_steps: 200
