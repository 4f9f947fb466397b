# Two blocks of convolution, batch norm and pooling, then a dense layer:
#   etude train train-images-idx3-ubyte.gz --target label -c examples/images/small_cnn.yaml
defaults:
  image:
    encoder: {type: stacked_cnn, padding: same, conv_norm: batch, conv_use_bias: false, output_size: 128}
trainer:
  batch_size: 128
