# A narrow U-Net at half of CamVid's size, from a folder of images with a folder of masks beside it:
#   etude train camvid/train -c examples/images/unet.yaml
input_features:
  - name: image
    type: image
    preprocessing: {height: 180, width: 240}
    augmentation: [{type: random_horizontal_flip}, {type: random_resized_crop}]
    encoder: {type: unet, out_channels: 16}
output_features:
  - name: mask
    type: image
    decoder: {type: unet}
trainer:
  batch_size: 4
