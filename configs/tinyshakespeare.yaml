# A character language model on Shakespeare. The last tenth of the text is dev.
data:
  type: language_modeling
  train: ${env:TRAINKIT_DATA,../data}/tinyshakespeare/input.txt
  dev: 0.1
model: {type: gpt, num_layers: 2, ngrams: 5}
trainer:
  epochs: 1
