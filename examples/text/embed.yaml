# The mean of the words' vectors, for every text column:
#   etude train data.csv --target COLUMN -c examples/text/embed.yaml
defaults:
  text:
    preprocessing: {lowercase: true, min_count: 2}
    encoder:
      type: embed
      embedding_initializer: xavier_uniform
      reduce_output: mean
      dropout: 0.3
