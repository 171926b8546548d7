# Whether a person earns more than $50,000, from the 1994 census (Becker and Kohavi 1996).
data:
  type: tabular
  train: ${env:TRAINKIT_DATA,../data}/adult/adult.data
  dev: 0.1
  test: ${env:TRAINKIT_DATA,../data}/adult/adult.test
  columns: [age, workclass, fnlwgt, education, education_num, marital_status, occupation, relationship, race, sex,
            capital_gain, capital_loss, hours_per_week, native_country, income]
  label: income
  label_map: {"<=50K.": "<=50K", ">50K.": ">50K"}  # the test file's labels end in a full stop
  missing: ["?"]
trainer:
  epochs: 29
