# Adapters teach distilgpt2 the form of a play. 40 steps see a fifteenth of the text, and its last hundredth is dev.
base: ../tinyshakespeare.yaml
data:
  dev: 0.01
  batch_size: 4
model: {type: pretrained, name: distilbert/distilgpt2, lora: true}
optimizer: {lr: 2e-3}  # for so few steps
trainer:
  max_steps: 40
