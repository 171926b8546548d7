data: {type: text_classification, train: "${env:TRAINKIT_DATA,../data}/trec/train.tsv", dev: 0.1, test: "${env:TRAINKIT_DATA,../data}/trec/test.tsv"}
model: text_cnn
trainer: {epochs: 8}
