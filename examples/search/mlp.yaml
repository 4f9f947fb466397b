# One set of Hyperband's brackets over plain networks, for any table:
#   etude tune adult.data --target column_15 -c examples/search/mlp.yaml
defaults:
  category:
    encoder: {type: onehot}
combiner:
  type: concat
trainer:
  batch_size: 128
hyperopt:
  parameters:
    combiner.num_fc_layers: {space: int, lower: 1, upper: 3}
    combiner.output_size: {space: qrandint, lower: 32, upper: 256, q: 32}
    trainer.learning_rate: {space: loguniform, lower: 0.0001, upper: 0.01}
  search_alg: {type: random}
  executor:
    scheduler: {type: hyperband, max_t: 27, reduction_factor: 3}
