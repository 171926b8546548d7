# Whether a review recommends its garment (Brooks 2018), from its texts and its other columns.
data:
  type: tabular
  train: ${env:TRAINKIT_DATA,../data}/clothing_reviews/train.csv
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/clothing_reviews/test.csv
  label: Recommended IND
  text: [Title, Review Text]
  ignore: [Rating]  # it nearly gives the label away
trainer:
  epochs: 3
