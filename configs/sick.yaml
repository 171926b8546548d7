# Entailment, contradiction or neither in SICK (Marelli et al. 2014), with embeddings trained from scratch.
data:
  type: sentence_pair
  train: ${env:TRAINKIT_DATA,../data}/sick/SICK_train.txt
  dev: ${env:TRAINKIT_DATA,../data}/sick/SICK_trial.txt
  test: ${env:TRAINKIT_DATA,../data}/sick/SICK_test_annotated.txt
  text: sentence_A
  text_pair: sentence_B
  label: entailment_judgment
model: esim
trainer:
  epochs: 7
