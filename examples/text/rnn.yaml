# A bidirectional GRU, for every text column:
#   etude train data.csv --target COLUMN -c examples/text/rnn.yaml
defaults:
  text:
    preprocessing: {lowercase: true, min_count: 2}
    encoder:
      type: rnn
      cell_type: gru
      bidirectional: true
      embedding_size: 128
      state_size: 128
      reduce_output: max
      dropout: 0.3
