# Two texts read by one encoder, with one vocabulary. The columns are first, second and label:
#   etude train pairs.csv -c examples/text/pairs.yaml
input_features:
  - name: first
    type: text
    encoder: {type: rnn, cell_type: lstm, embedding_size: 128, state_size: 128}
  - {name: second, type: text, tied: first}
output_features:
  - {name: label, type: category}
