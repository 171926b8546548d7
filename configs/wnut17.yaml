# Rare and new names in social media: WNUT-17 (Derczynski et al. 2017), with a token and its tag on each line.
data:
  type: sequence_labeling
  train: ${env:TRAINKIT_DATA,../data}/wnut17/wnut17train.conll
  dev: ${env:TRAINKIT_DATA,../data}/wnut17/emerging.dev.conll
  test: ${env:TRAINKIT_DATA,../data}/wnut17/emerging.test.annotated
trainer:
  epochs: 15
