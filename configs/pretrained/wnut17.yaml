# Rare and new names in social media: WNUT-17 (Derczynski et al. 2017), with a model that is small enough for a CPU.
data:
  type: sequence_labeling
  train: ${env:TRAINKIT_DATA,../../data}/wnut17/wnut17train.conll
  dev: ${env:TRAINKIT_DATA,../../data}/wnut17/emerging.dev.conll
  test: ${env:TRAINKIT_DATA,../../data}/wnut17/emerging.test.annotated
model: {type: pretrained, name: sentence-transformers/all-MiniLM-L6-v2}
optimizer: {lr: 3e-4}  # names are rare, and the run is short
trainer:
  epochs: 2
