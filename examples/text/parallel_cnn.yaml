# Convolutions of several widths side by side, for every text column:
#   etude train data.csv --target COLUMN -c examples/text/parallel_cnn.yaml
defaults:
  text:
    preprocessing: {lowercase: true, min_count: 2}
    encoder:
      type: parallel_cnn
      embedding_size: 128
      conv_layers: [{filter_size: 3}, {filter_size: 4}, {filter_size: 5}]
      num_filters: 100
      reduce_output: max
      num_fc_layers: 0
      dropout: 0.3
