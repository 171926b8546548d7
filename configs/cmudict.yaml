# From the spelling of an English word to its sounds, from scratch. The word error rate is 1 - exact_match.
data:
  type: text_to_text
  train: ${env:TRAINKIT_DATA,../data}/cmudict/train.tsv
  dev: 0.02
  test: ${env:TRAINKIT_DATA,../data}/cmudict/test.tsv
  source_column: word
  target_column: sounds
trainer:
  epochs: 4
  precision: bf16  # remove this on a CPU without bf16 instructions
