"""Etude's own choices, and how they meet the user's."""

from pathlib import Path

import pytest
import yaml

from support import etude, fruit, predict, refused, train, write_config, write_table


def resolved(*assignments):
    arguments = [part for assignment in ("trainer.epochs=1", *assignments) for part in ("--set", assignment)]
    train(write_table("data.csv", fruit()), "--target", "price", "--overwrite", *arguments)
    return yaml.safe_load(Path("run/config.yaml").read_text())


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("combiner.dropout", 0.25),
        ("combiner.num_members", 3),
        ("trainer.optimizer.weight_decay", 0.125),
        ("trainer.learning_rate_scheduler.pct_start", 0.125),
    ],
)
def test_setting_one_key_changes_only_that_key(path, value):
    expected = resolved()
    *parents, key = path.split(".")
    section = expected
    for parent in parents:
        section = section[parent]
    section[key] = value
    assert resolved(f"{path}={value}") == expected


def test_only_a_small_regression_gets_the_closer_fit():
    def layers(rows, target):
        table = write_table("data.csv", fruit(rows))
        train(table, "--target", target, "--overwrite", "--set", "trainer.train_steps=1")
        return yaml.safe_load(Path("run/config.yaml").read_text())["combiner"]["num_fc_layers"]

    assert [layers(1000, "price"), layers(1000, "colour"), layers(400, "price")] == [3, 2, 2]


def test_another_kind_replaces_its_section():
    trainer = resolved("trainer.optimizer.type=sgd", "trainer.learning_rate_scheduler.decay=null")["trainer"]
    assert (trainer["optimizer"]["weight_decay"], trainer["learning_rate_scheduler"]["decay"]) == (0, None)


def test_a_warm_up_gets_a_decay_that_honours_it():
    trainer = resolved("trainer.learning_rate_scheduler.warmup_fraction=0.1")["trainer"]
    assert trainer["learning_rate_scheduler"]["decay"] == "linear"


def test_an_effective_batch_is_accumulated_within_the_largest_batch():
    trainer = resolved("trainer.effective_batch_size=128", "trainer.max_batch_size=32")["trainer"]
    assert (trainer["batch_size"], trainer["gradient_accumulation_steps"]) == (32, 4)


def task(**trainer):
    config = write_config({"size": "number", "colour": "category"}, {"price": "number"}, trainer=trainer)
    return [write_table("data.csv", fruit()), "-c", config]


def test_a_slow_average_soon_forgets_the_first_weights():
    summary = train(*task(epochs=12, weight_averaging=0.9999))
    assert summary["metrics"]["test"]["price"]["r2"] > 0.95


def test_a_schedule_longer_than_the_run_gets_a_notice():
    done = etude("train", *task(schedule_epochs=40, learning_rate_scheduler={"decay": "linear"}))
    assert "ends after 3 of the 40 epochs" in done.stderr


def test_a_batch_norm_survives_a_last_batch_of_one_row():
    """280 training rows leave one over. With a momentum of one, its variance of zero would be the model's."""
    norm = ["--set", "combiner.norm=batch", "--set", "combiner.norm_params.momentum=1"]
    summary = train(*task(epochs=20, batch_size=93), *norm)
    assert summary["metrics"]["test"]["price"]["r2"] > 0.8


def test_a_batch_norm_over_single_rows_is_refused():
    assert "more than one row" in refused(
        "train", *task(batch_size=4, shards=4), "--set", "combiner.norm=batch"
    )


def test_a_prediction_that_overflows_is_refused_by_its_row():
    raw = ["--set", "size.preprocessing.normalization=null", "--set", "combiner.weights_initializer=ones"]
    train(*task(learning_rate=0), *raw)
    write_table("new.csv", {"size": [1, 3e38], "colour": ["red"] * 2})
    assert "row 2" in etude("predict", "run", "new.csv", "-o", "out.csv", status=2).stderr
    assert not Path("out.csv").exists()
    assert len(predict("run", "data.csv")["price_predictions"]) == 400
