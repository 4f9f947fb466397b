# Translation by LSTMs with attention, from two files whose lines match:
#   etude train train.en train.de -c examples/text/lstm_translation.yaml
input_features:
  - name: en
    type: text
    preprocessing: {lowercase: true, min_count: 2}
    encoder: {type: rnn, cell_type: lstm, num_layers: 2, state_size: 256, dropout: 0.2}
output_features:
  - name: de
    type: text
    preprocessing: {min_count: 2}
    decoder: {type: generator, cell_type: lstm, num_layers: 2, attention: luong, dropout: 0.2, beam_width: 4}
    loss: {label_smoothing: 0.1}
trainer:
  batch_size: 64
  learning_rate: 0.004
