# Nine parameters of a regressor with a convolutional branch for each signal. The file has arrays
# [rows, steps, channels], and y. A trial whose kernel is longer than its input fails alone.
#   etude tune signals.npz --target y -c examples/search/branches.yaml
defaults:
  timeseries:
    encoder:
      type: stacked_cnn
      num_conv_layers: 2
      num_filters: 16
      filter_size: 8
      padding: valid
      pool_size: 4
      pool_padding: valid
      reduce_output: mean
      fc_layers: []
combiner:
  type: concat
  fc_layers: [{output_size: 128}, {output_size: 64}]
trainer:
  batch_size: 64
hyperopt:
  metric: mean_absolute_error
  parameters:
    width_1: {space: qrandint, lower: 32, upper: 256, q: 32, keys: combiner.fc_layers.0.output_size}
    width_2: {space: qrandint, lower: 32, upper: 256, q: 32, keys: combiner.fc_layers.1.output_size}
    third_layer: {space: boolean, keys: []}
    width_3:
      {space: qrandint, lower: 32, upper: 256, q: 32, keys: combiner.fc_layers.2.output_size, when: {third_layer: true}}
    dense_activation: {space: choice, categories: [relu, tanh], keys: combiner.activation}
    conv_activation: {space: choice, categories: [relu, tanh], keys: defaults.timeseries.encoder.activation}
    filters: {space: lograndint, lower: 2, upper: 129, keys: defaults.timeseries.encoder.num_filters}
    kernel: {space: qrandint, lower: 2, upper: 32, q: 2, keys: defaults.timeseries.encoder.filter_size}
    depth: {space: int, lower: 1, upper: 3, keys: defaults.timeseries.encoder.num_conv_layers}
  search_alg: {type: random}
  executor:
    scheduler: {type: hyperband, max_t: 150, reduction_factor: 3}
