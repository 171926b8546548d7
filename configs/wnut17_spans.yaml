# WNUT-17 (Derczynski et al. 2017) as running text with spans by character, which `make data` writes.
data:
  type: sequence_labeling
  train: ${env:TRAINKIT_DATA,../data}/wnut17/train.jsonl
  dev: ${env:TRAINKIT_DATA,../data}/wnut17/dev.jsonl
  test: ${env:TRAINKIT_DATA,../data}/wnut17/test.jsonl
trainer:
  epochs: 15
