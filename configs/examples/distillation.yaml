# First train the teacher: trainkit train configs/digits.yaml trainer.out=runs/teacher
data:
  type: dataset
  train: ./digits.py:Digits
  dev: 0.15   # the teacher's shares, so that it has seen no dev or test sample either
  test: 0.15
model:
  type: ./distillation.py:Distilled
  student: {type: mlp, hidden: [16]}
  teacher: {type: mlp, hidden: [128, 64]}
loss:
  - {type: ./distillation.py:soft_targets, temperature: 3, weight: 0.8}
  - {type: cross_entropy, output: student, weight: 0.2}
optimizer: {type: adam, lr: 1e-2}
metrics:
  - {type: accuracy, output: student}
  - {type: accuracy, name: teacher_accuracy, output: teacher}
trainer:
  init_from: {path: ../../runs/teacher, into: teacher}
  freeze: teacher
  epochs: 20
  print_every_step: 200
