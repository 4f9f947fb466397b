# Fine-tunes T5-small to summarise the abstracts of SciTLDR, or searches for the settings with the best ROUGE-L:
#   etude train train.jsonl --validation dev.jsonl --test test.jsonl -c examples/pretrained/scitldr.yaml
#   etude tune train.jsonl --validation dev.jsonl -c examples/pretrained/scitldr.yaml --jobs 2 --memory-limit 4G
input_features:
  - name: source
    type: text
    preprocessing: {prefix: "summarize: ", max_sequence_length: 256}
    encoder: {type: t5, pretrained_model_name_or_path: google-t5/t5-small}
output_features:
  - name: target
    type: text
    preprocessing: {max_sequence_length: 64}
trainer:
  epochs: 2
hyperopt:
  metric: rougeL
  parameters:
    trainer.learning_rate: {space: loguniform, lower: 0.00003, upper: 0.001}
    trainer.optimizer.weight_decay: {space: uniform, lower: 0, upper: 0.3}
    trainer.batch_size: {space: choice, categories: [4, 8]}
  executor:
    num_samples: 8
    scheduler: {type: fifo}
