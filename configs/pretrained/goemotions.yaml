# The GoEmotions recipe with a pretrained model.
base: ../goemotions.yaml
model: {type: pretrained, name: sentence-transformers/all-MiniLM-L6-v2}
trainer:
  epochs: 1
