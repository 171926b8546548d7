# The six coarse question classes of TREC (Li and Roth 2002), with embeddings trained from scratch.
data:
  type: text_classification
  train: ${env:TRAINKIT_DATA,../data}/trec/train.tsv
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/trec/test.tsv
  batch_size: 50
model: {type: text_cnn, embedding_dim: 128, num_filters: 100, kernel_sizes: [2, 3, 4], dropout: 0.5}
loss: {type: cross_entropy, label_smoothing: 0.1}
optimizer: {type: adamw, lr: 2e-3, weight_decay: 0.5}
scheduler: {type: cosine, warmup: 5%}
metrics: [accuracy, macro_f1]
trainer:
  epochs: 8
  print_every_step: 100
