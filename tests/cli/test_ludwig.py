"""Configs as Ludwig's users wrote them."""

from pathlib import Path

from support import etude, fruit, outcome, refused, train, write_table

OLD = """
input_features:
  - {name: size, type: numerical}
  - {name: colour, type: category, encoder: dense, embedding_size: 2}
output_features:
  - {name: ripe, type: binary, num_fc_layers: 1, fc_size: 5}
combiner: {type: concat, num_fc_layers: 1, fc_size: 12}
preprocessing:
  split_probabilities: [0.6, 0.2, 0.2]
  stratify: ripe
  numerical: {normalization: minmax}
training:
  epochs: 8
  batch_size: 16
  eval_batch_size: 0
  learning_rate: 0.0000001
  optimizer: {type: adam, beta_1: 0.8, epsilon: 1e-7}
  decay: true
  decay_steps: 20
  learning_rate_warmup_epochs: 1
  reduce_learning_rate_on_plateau: 1
  reduce_learning_rate_on_plateau_patience: 1
  reduce_learning_rate_on_plateau_rate: 0.5
  reduce_learning_rate_eval_split: validation
  increase_batch_size_on_plateau: 2
  increase_batch_size_on_plateau_max: 24
  shuffle_buffer_size: 1000
"""

NEW = """
input_features:
  - {name: size, type: number}
  - {name: colour, type: category, encoder: {type: dense, embedding_size: 2}}
output_features:
  - {name: ripe, type: binary, decoder: {num_fc_layers: 1, fc_output_size: 5}}
combiner: {type: concat, num_fc_layers: 1, output_size: 12}
preprocessing:
  split: {type: stratify, column: ripe, probabilities: [0.6, 0.2, 0.2]}
defaults:
  number: {preprocessing: {normalization: minmax}}
trainer:
  epochs: 8
  batch_size: 16
  learning_rate: 0.0000001
  optimizer: {type: adam, betas: [0.8, 0.999], eps: 1e-7}
  learning_rate_scheduler:
    decay: exponential
    decay_steps: 20
    warmup_evaluations: 1
    reduce_on_plateau: 1
    reduce_on_plateau_patience: 1
    reduce_on_plateau_rate: 0.5
    reduce_eval_split: validation
  increase_batch_size_on_plateau: 2
  max_batch_size: 24
"""


def test_an_old_config_is_the_same_run_as_its_modern_spelling():
    write_table("data.csv", fruit())
    Path("old.yaml").write_text(OLD)
    Path("new.yaml").write_text(NEW)
    assert etude("train", "data.csv", "-c", "old.yaml").stderr.count("shuffle_buffer_size") == 1
    assert train("data.csv", "-c", "new.yaml", "-o", "new")["parameters"] < 200
    assert Path("run/config.yaml").read_text() == Path("new/config.yaml").read_text()
    assert outcome() == outcome("new")
    etude("train", "data.csv", "-c", "old.yaml", "--resume")


def test_what_etude_lacks_is_refused_by_name():
    Path("old.yaml").write_text(OLD.replace("type: adam", "type: ftrl"))
    assert "ftrl" in refused("train", write_table("data.csv", fruit()), "-c", "old.yaml")
