# The Fashion-MNIST recipe in under half the time.
base: fashion_mnist.yaml
trainer: {epochs: 3}
