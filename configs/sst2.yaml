# Binary sentiment of whole sentences in SST (Socher et al. 2013), with embeddings trained from scratch.
data:
  type: text_classification
  train: ${env:TRAINKIT_DATA,../data}/sst2/stsa.binary.train
  dev: ${env:TRAINKIT_DATA,../data}/sst2/stsa.binary.dev
  test: ${env:TRAINKIT_DATA,../data}/sst2/stsa.binary.test
  format: lines
model: text_cnn
trainer:
  epochs: 6
