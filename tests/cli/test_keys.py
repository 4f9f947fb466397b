"""Every accepted key has an effect, or the user is told that it has none."""

from pathlib import Path

import pytest
import yaml

import effects
from specimens import ENVIRONMENT
from studies import RATE, trials
from support import etude, fruit, fruit_task, train, weights, write_config, write_table


@pytest.mark.large
def test_each_key_of_the_schema_has_an_effect(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    effects.set_up()
    assert list(effects.faults(effects.definitions())) == []


def test_a_key_that_is_set_in_vain_gets_one_notice_with_its_line():
    unused = {"type": "number", "preprocessing": {"fill_value": 3}}
    config = write_config({"size": unused, "price": dict(unused)}, {"ripe": "binary"})
    log = etude("train", write_table("data.csv", fruit(50)), "-c", config).stderr
    (notice,) = (line for line in log.splitlines() if "no effect" in line)
    place = "config.yaml:5: input_features.size.preprocessing.fill_value"
    assert notice == f"notice: {place}: has no effect while `missing_value_strategy` is learn"


def test_a_norm_in_one_layer_gives_the_section_its_settings():
    task = [*fruit_task(50), "--overwrite", "--set", "combiner.norm_params.eps=0.5"]
    assert "norm_params: has no effect while `norm` is null" in etude("train", *task).stderr
    assert "no effect" not in etude("train", *task, "--set", "combiner.fc_layers.0.norm=layer").stderr


@pytest.mark.parametrize(
    ("feature", "assignment"),
    [
        ("number:size", "preprocessing.normalization=minmax"),
        ("category:colour", "encoder.type=onehot"),
        ("binary:ripe", "decoder.num_fc_layers=1"),
        ("binary:ripe", "loss.positive_class_weight=3"),
    ],
)
def test_defaults_act_as_the_features_own_keys(feature, assignment):
    kind, name = feature.split(":")
    task = fruit_task(50)
    train(*task)
    train(*task, "-o", "own", "--set", f"{name}.{assignment}")
    train(*task, "-o", "shared", "--set", f"defaults.{kind}.{assignment}")
    assert weights("shared") == weights("own") != weights()


def test_max_concurrent_trials_keeps_trials_apart():
    executor = {"num_samples": 4, "max_concurrent_trials": 1}
    Path("space.yaml").write_text(yaml.safe_dump({"hyperopt": {"parameters": RATE, "executor": executor}}))
    alone = "mkdir busy && sleep 0.05 && rmdir busy && echo loss=$0"
    etude("tune", "-c", "space.yaml", "--threads", 2, "--", "sh", "-c", alone, "{trainer.learning_rate}")
    assert [trial["status"] for trial in trials()] == ["completed"] * 4
