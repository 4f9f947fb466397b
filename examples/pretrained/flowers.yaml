# Fine-tunes ResNet-18 on photographs, from a folder with a folder for each class:
#   etude train flowers/train --test flowers/val -c examples/pretrained/flowers.yaml
input_features:
  - name: image
    type: image
    augmentation: [{type: random_resized_crop}, {type: random_horizontal_flip}]
    encoder:
      type: resnet
      pretrained_model_name_or_path: timm/resnet18.a1_in1k
output_features:
  - {name: label, type: category}
preprocessing:
  split: {probabilities: [1, 0, 0]}  # a tenth of so few rows could not tell the best epoch
