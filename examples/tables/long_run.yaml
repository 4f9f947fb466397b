# For a job that a scheduler may kill. The same line starts it and continues it:
#   etude train data.csv --target COLUMN -c examples/tables/long_run.yaml -o run --resume --time-limit 55m
trainer:
  epochs: 500
  early_stop: 30
  learning_rate: 0.002
  checkpoints_per_epoch: 2
  gradient_clipping: {clipglobalnorm: 1}
  learning_rate_scheduler:
    warmup_evaluations: 4
    decay: null
    reduce_on_plateau: 2
    reduce_on_plateau_rate: 0.3
    reduce_eval_split: validation
  increase_batch_size_on_plateau: 2
  increase_batch_size_eval_split: validation
