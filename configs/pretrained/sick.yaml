# The SICK recipe with another model, which reads both sentences at once.
base: ../sick.yaml
model: {type: pretrained, name: sentence-transformers/all-MiniLM-L6-v2}
trainer:
  epochs: 2
