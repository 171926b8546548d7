# The six coarse question classes of TREC (Li and Roth 2002), with embeddings trained from scratch.
data:
  type: text_classification
  train: ${env:TRAINKIT_DATA,../data}/trec/train.tsv
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/trec/test.tsv
model: text_cnn
trainer:
  epochs: 24
