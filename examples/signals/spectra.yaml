# Fat from the Tecator spectra: convolutions over the absorbances, and a second branch for their components.
#   etude train tecator.csv -c examples/signals/spectra.yaml
input_features:
  - name: spectrum
    column: absorbance_*
    type: timeseries
    encoder:
      type: stacked_cnn
      conv_layers: [{pool_size: 2}, {pool_size: 2}]
      num_filters: 8
      filter_size: 7
      padding: valid
      norm: batch
      activation: gelu
      reduce_output: concat
      fc_layers: [{output_size: 16}]
  - name: components
    column: principal_component_*
    type: vector
    encoder: {type: dense, output_size: 16, activation: gelu}
output_features:
  - {name: fat, type: number}
combiner: {type: concat, num_fc_layers: 1, output_size: 16, activation: gelu}
# With so few rows, each step takes them all and none is held out.
preprocessing:
  split: {probabilities: [1, 0, 0]}
trainer:
  epochs: 2000
  early_stop: -1
  batch_size: 256
  regularization_type: l1
  regularization_lambda: 0.0001
  learning_rate: 0.01
  optimizer: {type: adamw, weight_decay: 0.3}
  learning_rate_scheduler: {decay: one_cycle}
