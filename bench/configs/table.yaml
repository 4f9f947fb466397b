# Adult, for Etude and Ludwig alike.
input_features:
  - {name: age, type: number}
  - {name: workclass, type: category}
  - {name: weight, type: number}
  - {name: education, type: category}
  - {name: education_years, type: number}
  - {name: marital_status, type: category}
  - {name: occupation, type: category}
  - {name: relationship, type: category}
  - {name: race, type: category}
  - {name: sex, type: category}
  - {name: capital_gain, type: number}
  - {name: capital_loss, type: number}
  - {name: hours, type: number}
  - {name: country, type: category}
output_features:
  - {name: label, type: category}
defaults:
  number: {preprocessing: {normalization: zscore}}
  category: {encoder: {type: dense, embedding_size: 8}}
combiner: {type: concat, num_fc_layers: 2, output_size: 128}
preprocessing: {split: {type: fixed, column: split}}
trainer:
  epochs: 6
  batch_size: 256
  eval_batch_size: 4096
  learning_rate: 0.001
  gradient_clipping: {clipglobalnorm: 0.5}
  validation_field: label
  validation_metric: loss
  early_stop: -1
