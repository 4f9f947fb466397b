# Convolutions that shorten a signal, then an LSTM:
#   etude train signals.npz --target y -c examples/signals/cnnrnn.yaml
defaults:
  timeseries:
    encoder: {type: cnnrnn, num_conv_layers: 2, num_filters: 32, pool_size: 4, cell_type: lstm, state_size: 64}
