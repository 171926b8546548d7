# A district's median house value in dollars, from the 1990 census (Pace and Barry 1997).
data:
  type: tabular
  train: ${env:TRAINKIT_DATA,../data}/california_housing/housing.csv
  dev: 0.1
  test: 0.2
  label: median_house_value
trainer:
  epochs: 60
