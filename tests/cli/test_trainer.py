"""The trainer's keys have their stated effect on a run's course."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from support import (
    RAW,
    each_step,
    etude,
    fruit,
    fruit_task,
    history,
    outcome,
    predict,
    refused,
    slope_task,
    train,
    weights,
    write_config,
    write_table,
)


def course(key):
    return [entry[key] for entry in history()]


# An epoch of fruit_task is 280 rows, in 9 steps.
@pytest.mark.parametrize(
    ("trainer", "steps"),
    [
        ({"train_steps": 20}, [9, 18, 20]),
        ({"train_steps": 40}, [9, 18, 27, 36, 40]),
        ({"steps_per_checkpoint": 4}, [4, 8, 12, 16, 20, 24, 27]),
        ({"steps_per_checkpoint": 12}, [12, 24, 27]),
        ({"checkpoints_per_epoch": 2}, [5, 9, 14, 18, 23, 27]),
        ({"gradient_accumulation_steps": 2}, [5, 10, 15]),
        ({"batch_size": "auto", "effective_batch_size": 140, "gradient_accumulation_steps": 2}, [2, 4, 6]),
    ],
)
def test_evaluations_come_at_the_stated_steps(trainer, steps):
    assert train(*fruit_task(**trainer))["steps"] == steps[-1]
    assert course("step") == steps


@pytest.mark.parametrize(
    ("trainer", "splits"),
    [
        ({}, {"validation", "test"}),
        ({"evaluate_test_set": False, "eval_batch_size": 7}, {"validation"}),
        ({"evaluate_training_set": True}, {"training", "validation", "test"}),
    ],
)
def test_the_splits_that_are_scored_change_no_weight(trainer, splits):
    assert len(train(*fruit_task(**trainer))["metrics"]) == 3
    assert set(history()[0]["metrics"]) == splits
    train(*fruit_task(), "-o", "usual")
    assert weights() == weights("usual")


def test_the_rate_of_each_step_follows_the_schedule():
    schedule = {
        "warmup_evaluations": 1,
        "decay": "exponential",
        "decay_rate": 0.5,
        "decay_steps": 4,
        "staircase": True,
    }
    train(*fruit_task(steps_per_checkpoint=5, learning_rate_scheduler=schedule))
    expected = [0, 0.2, 0.4, 0.6, 0.8, 0.5, *[0.25] * 4, *[0.125] * 4]
    assert each_step("trainer/learning_rate")[:14] == pytest.approx(0.01 * np.array(expected))


@pytest.mark.parametrize(
    ("split", "factors"), [("validation", [1] * 5 + [0.5] * 2 + [0.25] * 5), ("training", [1] * 12)]
)
def test_the_rate_is_cut_when_the_patience_is_exceeded_up_to_the_cap(split, factors):
    # The validation loss rises from the fourth evaluation on, and the training loss never does.
    rule = {"reduce_on_plateau": 2, "reduce_on_plateau_patience": 1, "reduce_on_plateau_rate": 0.5}
    train(*slope_task(epochs=12, learning_rate_scheduler=rule | {"reduce_eval_split": split}))
    assert course("learning_rate") == pytest.approx(0.1 * np.array(factors))


@pytest.mark.parametrize(
    ("trainer", "sizes"),
    [
        ({}, [20, 20, 20, 40, 40, 80, 80, 80, 80]),
        ({"max_batch_size": 50}, [20, 20, 20, 40, 40, 50, 50, 50, 50]),
        ({"increase_batch_size_on_plateau_rate": 1.33}, [20, 20, 20, 26, 26, 34, 34, 34, 34]),
        ({"increase_batch_size_eval_split": "training"}, [20, 20, 20, 40, 40, 80, 80, 80, 80]),
    ],
)
def test_the_batch_grows_when_the_patience_is_reached_up_to_the_caps(trainer, sizes):
    rule = {
        "increase_batch_size_on_plateau": 2,
        "increase_batch_size_on_plateau_patience": 2,
        "increase_batch_size_eval_metric": "accuracy",
        "increase_batch_size_eval_split": "validation",
    }
    train(*fruit_task(epochs=9, batch_size=20, learning_rate=0, **rule | trainer))
    assert course("batch_size") == sizes
    assert course("step") == np.cumsum(np.ceil(280 / np.array(sizes))).tolist()


def test_a_schedule_keeps_its_meaning_when_the_batch_grows():
    growth = {
        "increase_batch_size_on_plateau": 1,
        "increase_batch_size_on_plateau_patience": 1,
        "increase_batch_size_eval_split": "validation",
    }
    linear = {"learning_rate": 1e-20, "learning_rate_scheduler": {"decay": "linear"}}  # too small to gain
    train(*fruit_task(epochs=4, batch_size=70, **growth, **linear))
    rows_done = np.array([0, 70, 140, 210, 280, 350, 420, 490, 560, 700, 840, 980])
    assert np.array(each_step("trainer/learning_rate")) * 1e20 == pytest.approx(1 - rows_done / 1120)


@pytest.mark.parametrize(
    ("field", "metric", "pick"), [("price", "r2", np.argmax), ("ripe", "loss", np.argmin)]
)
def test_early_stopping_watches_the_named_outputs_metric(field, metric, pick):
    trainer = {"epochs": 500, "early_stop": 2, "validation_field": field, "validation_metric": metric}
    config = write_config({"size": "number"}, {"ripe": "binary", "price": "number"}, trainer=trainer)
    summary = train(write_table("data.csv", fruit()), "-c", config)
    best = 1 + pick([entry["metrics"]["validation"][field][metric] for entry in history()])
    assert (summary["status"], summary["best_epoch"], summary["epochs"]) == ("stopped_early", best, best + 2)


@pytest.mark.parametrize(
    ("key", "rows"), [("oversample_minority", 90 + 45), ("undersample_majority", 20 + 10)]
)
def test_balancing_changes_the_rows_of_an_epoch_and_nothing_that_is_scored(key, rows):
    write_table("data.csv", {"x": [0] * 100, "y": ["yes"] * 10 + ["no"] * 90})
    descent = {"epochs": 200, "batch_size": 1000, "learning_rate": 2, "optimizer": {"type": "sgd"}}
    preprocessing = {key: 0.5, "split": {"probabilities": [1, 0, 0]}}
    config = write_config({"x": RAW}, {"y": "binary"}, (), descent, preprocessing=preprocessing)
    assert train("data.csv", "-c", config)["metrics"]["training"]["y"]["rows"] == 100
    assert course("batch_size")[0] == rows
    assert float(predict("run", "data.csv")["y_probabilities_yes"][0]) == pytest.approx(1 / 3, abs=1e-4)


def test_sample_weights_are_no_input_and_must_not_be_negative():
    task = [
        "data.csv",
        "--target",
        "ripe",
        "--set",
        "preprocessing.sample_weight_column=w",
        "--set",
        "trainer.epochs=1",
    ]
    write_table("data.csv", fruit() | {"w": np.linspace(-1, 2, 400)})
    assert re.search(r"data\.csv:\d+.*sample weight", refused("train", *task))
    write_table("data.csv", fruit() | {"w": np.linspace(0, 2, 400)})
    train(*task)
    assert len(predict("run", write_table("new.csv", fruit(5)))["ripe_predictions"]) == 5


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        ({"steps_per_checkpoint": 2, "checkpoints_per_epoch": 2}, "not both"),
        ({"effective_batch_size": 100, "gradient_accumulation_steps": 2}, "effective_batch_size"),
        ({"max_batch_size": 8}, "max_batch_size"),
        ({"increase_batch_size_eval_metric": "r2"}, "r2"),
        ({"layers_to_freeze_regex": "("}, "not a regular expression"),
        ({"layers_to_freeze_regex": "absent"}, "matches no"),
        ({"layers_to_freeze_regex": "."}, "nothing to train"),
        ({"initial_model": "absent"}, "absent"),
    ],
)
def test_keys_that_cannot_be_honoured_are_refused(trainer, message):
    assert message in refused("train", *fruit_task(**trainer))


@pytest.mark.parametrize("flag", ["--from", "--model_load_path"])
def test_a_saved_model_is_the_starting_point_with_its_preprocessing(flag):
    train(*fruit_task(), "-o", "first")
    other = write_table("other.csv", fruit(200, seed=1))
    train(other, flag, "first", "--set", "trainer.learning_rate=0", "--set", "trainer.epochs=1")
    assert weights() == weights("first")
    assert predict("run", other) == predict("first", other)


def test_frozen_weights_keep_their_values_under_decay_and_regularisation():
    task = [*fruit_task(), "--set", "combiner.norm=batch"]
    train(*task, "-o", "first")
    changes = [
        "layers_to_freeze_regex='^(?!decoders)'",
        "regularization_lambda=0.1",
        "optimizer.weight_decay=0.1",
    ]
    train(*task, "--from", "first", *(f"--set=trainer.{change}" for change in changes))
    before, after = (load_file(f"{run}/model/model.safetensors") for run in ("first", "run"))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    statistics = {"combiner.fc.0.norm.running_mean", "combiner.fc.0.norm.running_var"}  # as in PyTorch
    assert changed == {"decoders.ripe.weight", "decoders.ripe.bias"} | statistics


def test_a_saved_model_of_another_shape_is_refused():
    train(*fruit_task(), "-o", "first")
    wider = ["--set", "combiner.fc_layers=[{output_size: 17}]"]
    assert "combiner" in refused("train", *fruit_task(), *wider, "--from", "first")


def test_each_row_is_tested_in_one_fold_and_never_trained_on_there():
    summary = train(*fruit_task(), "--k-fold", 3)
    assert summary == json.loads(Path("run/summary.json").read_text())
    tested = []
    for fold in (1, 2, 3):
        rows = [
            predict(f"run/fold_{fold}", "data.csv", "--split", split)["row"]
            for split in ("training", "validation", "test")
        ]
        assert len({*rows[0], *rows[1], *rows[2]}) == sum(map(len, rows)) == 400
        assert len(rows[2]) in (133, 134)
        tested += rows[2]
    assert len(set(tested)) == 400
    losses = [fold["metrics"]["test"]["ripe"]["loss"] for fold in summary["folds"]]
    assert summary["metrics"]["test"]["ripe"]["loss"] == pytest.approx(np.mean(losses))
    assert summary["deviations"]["test"]["ripe"]["loss"] == pytest.approx(np.std(losses, ddof=1))

    train("data.csv", "-c", "run/fold_2/config.yaml", "-o", "replayed")
    assert weights("replayed") == weights("run/fold_2")


def test_folds_are_resumed_and_replaced_like_a_run():
    train(*fruit_task(), "--k_fold", 3)
    expected = [outcome(f"run/fold_{fold}") for fold in (1, 2, 3)]
    assert "--overwrite" in etude("train", *fruit_task(), "--k-fold", 3, status=2).stderr
    limited = train(*fruit_task(), "--k-fold", 3, "--overwrite", "--time-limit", "0.0001")
    assert limited["status"] == "time_limit"
    table = etude("train", *fruit_task(), "--k-fold", 3, "--resume").stdout
    assert re.search(r"accuracy .* 0\.\d{4} ± 0\.\d{4}\n", table)
    assert [outcome(f"run/fold_{fold}") for fold in (1, 2, 3)] == expected


@pytest.mark.parametrize(("arguments", "message"), [([1], "k_fold"), ([2, "--test", "data.csv"], "--test")])
def test_folds_that_make_no_sense_are_refused(arguments, message):
    assert message in refused("train", *fruit_task(), "--k-fold", *arguments)


def test_cosine_says_that_it_restarts_unless_its_period_is_given():
    arguments = [*fruit_task(epochs=1, learning_rate_scheduler={"decay": "cosine"}), "--overwrite"]
    assert "starts again at every evaluation" in etude("train", *arguments).stderr
    assert (
        "starts again"
        not in etude("train", *arguments, "--set", "trainer.learning_rate_scheduler.t_0=9").stderr
    )
