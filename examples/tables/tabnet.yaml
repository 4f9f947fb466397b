# TabNet, for any table:
#   etude train data.csv --target COLUMN -c examples/tables/tabnet.yaml
combiner: {type: tabnet, size: 16, output_size: 16, num_steps: 3}
trainer:
  epochs: 30
  batch_size: 64
  learning_rate: 0.02
  learning_rate_scheduler: {decay: one_cycle}
