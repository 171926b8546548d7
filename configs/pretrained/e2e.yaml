# From facts about a restaurant to a sentence: E2E (Novikova et al. 2017). It trains on the set's dev file, whose rows
# with the same facts are references to one input. 200 steps see a third of them.
data:
  type: text_to_text
  train: ${env:TRAINKIT_DATA,../../data}/e2e/devset.csv
  dev: 0.03
  test: ${env:TRAINKIT_DATA,../../data}/e2e/testset_w_refs.csv
  source_column: mr
  target_column: ref
  batch_size: 8
model: {type: pretrained, name: google-t5/t5-small, lora: true}
trainer:
  max_steps: 200
  precision: bf16  # remove this on a CPU without bf16 instructions
