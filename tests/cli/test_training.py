"""How a run ends, what it delivers, and that it can be repeated."""

import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

from support import (
    PATIENCE,
    RAW,
    etude,
    evaluate,
    floats,
    fruit,
    fruit_task,
    history,
    outcome,
    predict,
    resumed_step,
    slope_task,
    snapshot,
    start,
    train,
    wait_until,
    weights,
    write_config,
    write_table,
)


def assert_delivers_epoch(summary, epoch):
    losses = [entry["metrics"]["validation"]["y"]["loss"] for entry in history()]
    assert summary["best_epoch"] == epoch
    assert summary["metrics"]["validation"]["y"]["loss"] == pytest.approx(losses[epoch - 1], rel=1e-5)
    assert evaluate("run", "validation.csv")["y"]["loss"] == pytest.approx(losses[epoch - 1], rel=1e-5)
    assert losses[epoch - 1] == min(loss for loss in losses if loss is not None)


@pytest.mark.parametrize(("patience", "status", "epochs"), [(10, "completed", 6), (2, "stopped_early", 5)])
def test_the_best_epoch_is_delivered_not_the_last(patience, status, epochs):
    summary = train(*slope_task(epochs=6, early_stop=patience))
    assert (summary["status"], summary["epochs"]) == (status, epochs)
    assert [entry["epoch"] for entry in history()] == list(range(1, epochs + 1))
    assert_delivers_epoch(summary, 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_delivers_its_best_epoch(number):
    process = start("train", *slope_task(epochs=10_000_000), "--json")
    wait_until(lambda: Path("run/metrics.jsonl").exists() and len(history()) >= 5, process)
    process.send_signal(number)
    summary = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, summary["status"]) == (128 + number, "interrupted")
    assert_delivers_epoch(summary, 3)
    assert (
        resumed_step(etude("train", *slope_task(epochs=summary["epochs"] + 1), "--resume"))
        == summary["steps"]
    )


def test_a_diverged_run_names_the_step_and_keeps_its_best_model():
    # Each step multiplies the error by 2e5, so its square overflows on the fifth.
    done = etude("train", *slope_task(epochs=20, learning_rate=1e5), "--json", status=1)
    summary = json.loads(done.stdout)
    assert summary["status"] == "diverged"
    assert re.search(r"step [45]\b", done.stderr.splitlines()[-1])
    assert all(np.isfinite(tensor).all() for tensor in load_file("run/model/model.safetensors").values())
    assert_delivers_epoch(summary, 1)


def test_no_diverged_state_replaces_a_checkpoint():
    task = slope_task(epochs=20, learning_rate=1e5, steps_per_checkpoint=1)
    step = int(re.search(r"diverged at step (\d+)", etude("train", *task, status=1).stderr)[1])
    expected = outcome()
    assert resumed_step(etude("train", *task, "--resume", status=1)) == step - 1
    assert outcome() == expected


def test_debug_names_the_first_layer_op_and_step_that_overflow():
    x = np.where(np.arange(40) == 25, 3e38, 1.0)  # in the third batch; two of them add up to infinity
    write_table("data.csv", {"p": x, "q": x, "y": np.arange(40)})
    write_table("plain.csv", {"p": [1, 2], "q": [1, 2], "y": [1, 2]})
    config = write_config(
        {"p": RAW, "q": RAW},
        {"y": "number"},
        layers=(4, 4),
        trainer={"batch_size": 10, "should_shuffle": False, "learning_rate": 0},
    )
    task = [
        "data.csv",
        "--validation",
        "plain.csv",
        "--test",
        "plain.csv",
        "-c",
        config,
        "--set",
        "combiner.weights_initializer=ones",
    ]
    message = etude("train", *task, "--debug", status=1).stderr.splitlines()[-1]
    assert re.search(r"step 3\b.*layer combiner\.fc\.0, op dense.* infinity", message)

    lines = [json.loads(line) for line in Path("run/debug.jsonl").read_text().splitlines()]
    first_layer = [line for line in lines if line["layer"] == "combiner.fc.0"]
    keys = ("step", "values", "min", "max", "mean", "nans", "infinities")
    assert [first_layer[0][key] for key in keys] == [1, 40, 2, 2, 2, 0, 0]
    culprit = next(line for line in lines if line["nans"] + line["infinities"])
    assert (culprit["step"], culprit["layer"], culprit["infinities"]) == (3, "combiner.fc.0", 4)


def test_debug_changes_no_result():
    task = [*fruit_task(shards=2), "--set", "combiner.dropout=0.2"]
    train(*task, "-o", "plain")
    train(*task, "--debug")
    assert (weights(), history()) == (weights("plain"), history("plain"))
    assert not Path("plain/debug.jsonl").exists()


def test_a_run_that_diverges_at_once_delivers_nothing():
    done = etude("train", *slope_task(slope=1e30), "--json", status=1)
    assert re.search(r"step 1\b", done.stderr.splitlines()[-1])
    assert done.stdout == ""
    assert not Path("run/model").exists()


@pytest.mark.parametrize("model", ["default", "concat"])
def test_the_seed_and_the_saved_config_decide_every_bit(model):
    arguments = [*fruit_task(), "--set", "combiner.dropout=0.2"]
    if model == "default":
        arguments = ["data.csv", "--target", "price", "--set", "trainer.epochs=3"]
    train(*arguments, "--seed", 5, "-o", "first")
    train(*arguments, "--seed", 5, "-o", "again")
    train("data.csv", "-c", "first/config.yaml", "-o", "replayed")
    train(*arguments, "--seed", 6, "-o", "other")
    for name in ("config.yaml", "metrics.jsonl", "model/model.safetensors", "model/model.json"):
        assert len({Path(run, name).read_bytes() for run in ("first", "again", "replayed")}) == 1, name
    assert weights("other") != weights("first")
    trainer = yaml.safe_load(Path("first/config.yaml").read_text())["trainer"]
    assert all(isinstance(trainer[key], int) for key in ("epochs", "batch_size", "shards", "threads"))


def test_the_safetensors_package_reads_weights_that_give_the_predictions():
    x = np.random.default_rng(0).normal(size=(200, 3)).round(3)
    labels = np.array(["a"] * 100 + ["b"] * 60 + ["c"] * 40)  # by falling frequency, as the classes are
    write_table("data.csv", {"p": x[:, 0], "q": x[:, 1], "r": x[:, 2], "y": labels})
    config = write_config(dict.fromkeys("pqr", RAW), {"y": "category"}, layers=(20, 7))
    summary = train("data.csv", "--validation", "data.csv", "-c", config)

    tensors = load_file("run/model/model.safetensors")
    assert sum(tensor.size for tensor in tensors.values()) == summary["parameters"] == 4 * 20 + 21 * 7 + 8 * 3
    for layer in range(2):
        x = np.maximum(0, x @ tensors[f"combiner.fc.{layer}.weight"] + tensors[f"combiner.fc.{layer}.bias"])
    odds = np.exp(x @ tensors["decoders.y.weight"] + tensors["decoders.y.bias"])
    predicted = predict("run", "data.csv")
    for index, label in enumerate("abc"):
        assert floats(predicted[f"y_probabilities_{label}"]) == pytest.approx(
            odds[:, index] / odds.sum(1), rel=1e-4
        )


def test_a_run_is_replaced_only_on_request():
    train(*fruit_task())
    Path("run/notes.txt").write_text("mine")
    before = snapshot("run")
    assert "--overwrite" in etude("train", *fruit_task(), "--seed", 1, status=2).stderr
    assert snapshot("run") == before

    train(*fruit_task(epochs=2), "--seed", 1, "--overwrite")
    assert weights() != before[Path("run/model/model.safetensors")]
    assert len(history()) == 2
    assert Path("run/notes.txt").read_text() == "mine"


def test_a_refused_command_does_not_cost_the_run_that_it_would_replace():
    train(*fruit_task())
    before = snapshot("run")
    etude("train", write_table("other.csv", fruit()), "--target", "absent", "--overwrite", status=2)
    assert snapshot("run") == before
