# A small transformer, for every text column:
#   etude train data.csv --target COLUMN -c examples/text/transformer.yaml
defaults:
  text:
    preprocessing: {lowercase: true, min_count: 2}
    encoder:
      type: transformer
      embedding_size: 128
      hidden_size: 128
      num_layers: 2
      num_heads: 4
      norm_first: true
      reduce_output: mean
