# How related two sentences of SICK are, from 1 to 5.
base: sick.yaml
data:
  label: relatedness_score
  label_type: numbers
