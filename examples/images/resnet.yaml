# ResNet-18 on photographs, from a folder with a folder for each class:
#   etude train photos -c examples/images/resnet.yaml
input_features:
  - name: image
    type: image
    preprocessing: {height: 224, width: 224}
    augmentation: [{type: random_resized_crop}, {type: random_horizontal_flip}]
    encoder: {type: resnet, model_variant: 18}
output_features:
  - {name: label, type: category}
trainer:
  batch_size: 32
