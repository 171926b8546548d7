# From facts about a restaurant to a sentence: E2E (Novikova et al. 2017). It trains on the set's dev file, whose rows
# with the same facts are references to one input. 40 steps see a seventh of them.
data:
  type: text_to_text
  train: ${env:TRAINKIT_DATA,../../data}/e2e/devset.csv
  dev: 0.02
  test: ${env:TRAINKIT_DATA,../../data}/e2e/testset_w_refs.csv
  source_column: mr
  target_column: ref
model: {type: pretrained, name: google-t5/t5-small}
trainer:
  max_steps: 40
  precision: bf16  # remove this on a CPU without bf16 instructions
