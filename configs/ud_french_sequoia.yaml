# Universal parts of speech on the French Sequoia treebank.
data:
  type: sequence_labeling
  train: ${env:TRAINKIT_DATA,../data}/ud_french_sequoia/fr_sequoia-ud-train.conllu
  dev: ${env:TRAINKIT_DATA,../data}/ud_french_sequoia/fr_sequoia-ud-dev.conllu
  test: ${env:TRAINKIT_DATA,../data}/ud_french_sequoia/fr_sequoia-ud-test.conllu
trainer:
  epochs: 18
