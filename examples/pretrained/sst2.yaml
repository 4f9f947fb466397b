# Fine-tunes DistilBERT on 10,000 rows of SST-2, on one worker or on two:
#   etude train train.tsv --test dev.tsv -c examples/pretrained/sst2.yaml
#   mpirun -n 2 etude train train.tsv --test dev.tsv -c examples/pretrained/sst2.yaml
input_features:
  - name: text
    type: text
    encoder:
      type: distilbert
      pretrained_model_name_or_path: distilbert/distilbert-base-uncased
      trainable: true
output_features:
  - {name: label, type: category}
preprocessing:
  sample_size: 10000
  split: {probabilities: [0.95, 0.05, 0]}
trainer:
  epochs: 1
