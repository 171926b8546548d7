# The Fashion-MNIST recipe in half the time.
base: fashion_mnist.yaml
trainer: {epochs: 3}
