# A regressor with a convolutional branch for each signal. The file has arrays [rows, steps, channels], and y:
#   etude train signals.npz --target y -c examples/signals/branches.yaml
defaults:
  timeseries:
    encoder:
      type: stacked_cnn
      conv_layers: [{}, {pool_size: 8}]
      num_filters: 16
      filter_size: 8
      padding: valid
      pool_padding: valid
      reduce_output: concat
      fc_layers: [{output_size: 32}]
combiner:
  type: concat
  fc_layers: [{output_size: 128}, {output_size: 64}]
trainer:
  epochs: 20
  batch_size: 64
