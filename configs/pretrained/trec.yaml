# The TREC recipe with another model, which needs fewer epochs.
base: ../trec.yaml
model: {type: pretrained, name: sentence-transformers/all-MiniLM-L6-v2}
trainer:
  epochs: 4
