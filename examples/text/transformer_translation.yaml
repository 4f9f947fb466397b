# Translation by a transformer, from two files whose lines match:
#   etude train train.en train.de -c examples/text/transformer_translation.yaml
input_features:
  - name: en
    type: text
    preprocessing: {lowercase: true, min_count: 2}
    encoder:
      type: transformer
      num_layers: 2
      num_heads: 4
      transformer_output_size: 512
      norm_first: true
      reduce_output: null
output_features:
  - name: de
    type: text
    preprocessing: {min_count: 2}
    decoder: {type: transformer_generator, num_layers: 2, num_heads: 4, ffn_size: 512, norm_first: true, beam_width: 4}
    loss: {label_smoothing: 0.1}
trainer:
  batch_size: 64
