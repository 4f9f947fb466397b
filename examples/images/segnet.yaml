# SegNet at its full width, from a folder of images with a folder of masks beside it:
#   etude train camvid/train -c examples/images/segnet.yaml
input_features:
  - name: image
    type: image
    preprocessing: {height: 360, width: 480}
    augmentation: [{type: random_horizontal_flip}]
    encoder: {type: segnet}
output_features:
  - name: mask
    type: image
    decoder: {type: segnet}
trainer:
  batch_size: 4
