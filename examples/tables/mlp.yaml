# A plain network in place of the default ensemble, for any table:
#   etude train data.csv --target COLUMN -c examples/tables/mlp.yaml
combiner:
  type: concat
  num_fc_layers: 3
  output_size: 256
  norm: layer
  activation: gelu
  dropout: 0.1
  residual: true
trainer:
  epochs: 20
  optimizer: {type: adamw, weight_decay: 0.01}
  learning_rate_scheduler: {warmup_fraction: 0.05, decay: linear}
