# Banking77, for Etude and Ludwig alike. Few texts are longer than 32 tokens, and Ludwig pads to the limit.
input_features:
  - name: text
    type: text
    preprocessing: {tokenizer: space_punct, lowercase: true, max_sequence_length: 32}
    encoder: {type: parallel_cnn, embedding_size: 128, num_filters: 128, reduce_output: max}
output_features:
  - {name: label, type: category}
combiner: {type: concat}
preprocessing: {split: {type: fixed, column: split}}
trainer:
  epochs: 3
  batch_size: 128
  eval_batch_size: 256
  learning_rate: 0.002
  gradient_clipping: {clipglobalnorm: 0.5}
  validation_field: label
  validation_metric: loss
  early_stop: -1
