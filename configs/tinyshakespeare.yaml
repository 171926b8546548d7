# A character language model on Shakespeare. The last tenth of the text is dev.
data:
  type: language_modeling
  train: ${env:TRAINKIT_DATA,../data}/tinyshakespeare/input.txt
  dev: 0.1
trainer:
  epochs: 1
