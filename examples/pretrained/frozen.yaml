# A classifier on the sentence vectors of a frozen MiniLM. Each text is encoded once, for this run and later ones:
#   etude train texts.csv -c examples/pretrained/frozen.yaml
input_features:
  - name: text
    type: text
    encoder:
      type: auto_transformer
      pretrained_model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
      trainable: false
output_features:
  - {name: label, type: category}
