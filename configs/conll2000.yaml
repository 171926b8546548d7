# Chunking on CoNLL-2000. The second column, parts of speech, is an input.
data:
  type: sequence_labeling
  train: ${env:TRAINKIT_DATA,../data}/conll2000/train.txt
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/conll2000/test.txt
trainer:
  epochs: 14
