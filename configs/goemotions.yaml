# Any number of 28 emotions for each Reddit comment in GoEmotions (Demszky et al. 2020), trained from scratch.
data:
  type: text_classification
  train: ${env:TRAINKIT_DATA,../data}/goemotions/train.tsv
  dev: ${env:TRAINKIT_DATA,../data}/goemotions/dev.tsv
  test: ${env:TRAINKIT_DATA,../data}/goemotions/test.tsv
  columns: [text, emotions, id]
  label: emotions
  label_separator: ","
  threshold: best_f1
  label_map: {
    0: admiration, 1: amusement, 2: anger, 3: annoyance, 4: approval, 5: caring, 6: confusion, 7: curiosity,
    8: desire, 9: disappointment, 10: disapproval, 11: disgust, 12: embarrassment, 13: excitement, 14: fear,
    15: gratitude, 16: grief, 17: joy, 18: love, 19: nervousness, 20: optimism, 21: pride, 22: realization,
    23: relief, 24: remorse, 25: sadness, 26: surprise, 27: neutral}
trainer:
  epochs: 4
