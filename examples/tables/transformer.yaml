# Self-attention between the columns, for any table:
#   etude train data.csv --target COLUMN -c examples/tables/transformer.yaml
combiner: {type: transformer, num_layers: 2, hidden_size: 32, num_heads: 4, transformer_output_size: 64, norm_first: true}
trainer:
  epochs: 20
  batch_size: 64
  learning_rate: 0.003
  learning_rate_scheduler: {decay: one_cycle}
