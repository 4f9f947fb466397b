# Fashion-MNIST as PNG files, for Etude and Ludwig alike.
input_features:
  - name: image
    type: image
    preprocessing: {height: 28, width: 28, num_channels: 1, mode: eager}
    encoder:
      type: stacked_cnn
      conv_layers:
        - {out_channels: 32, kernel_size: 3, pool_kernel_size: 2, pool_stride: 2}
        - {out_channels: 64, kernel_size: 3, pool_kernel_size: 2, pool_stride: 2}
      fc_layers: [{output_size: 128}]
output_features:
  - {name: label, type: category}
combiner: {type: concat}
preprocessing: {split: {type: fixed, column: split}}
trainer:
  epochs: 4
  batch_size: 128
  eval_batch_size: 256
  learning_rate: 0.001
  gradient_clipping: {clipglobalnorm: 0.5}
  validation_field: label
  validation_metric: loss
  early_stop: -1
