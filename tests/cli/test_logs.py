"""TensorBoard's own reader reads the logs, and finds in them what the run did."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

from support import (
    PATIENCE,
    each_step,
    fruit,
    fruit_task,
    history,
    points,
    slope_task,
    train,
    write_config,
    write_table,
)


def test_tensorboard_finds_three_runs_of_scalars():
    train(*fruit_task())
    reader = EventMultiplexer().AddRunsFromDirectory("run/logs").Reload()
    scalars = reader.PluginRunToTagToContent("scalars")
    assert set(scalars) == {"training", "validation", "test"}
    assert {"ripe/accuracy", "combined/loss"} <= set(scalars["test"])
    logged = reader.Tensors("training", "combined/step_loss")
    assert [event.step for event in logged] == list(range(1, 28))
    assert logged[0].wall_time == pytest.approx(Path("run/config.yaml").stat().st_mtime, abs=PATIENCE)


def test_every_metric_of_every_evaluation_is_a_point():
    outputs = {"ripe": "binary", "prix €": {"type": "number", "column": "price"}}
    config = write_config({"size": "number"}, outputs, trainer={"evaluate_training_set": True})
    train(write_table("data.csv", fruit()), "-c", config)
    expected = {}
    for entry in history():
        for split, scored in entry["metrics"].items():
            for tag, value in ((f"{o}/{m}", v) for o in scored for m, v in scored[o].items() if m != "rows"):
                expected.setdefault(f"{split}/{tag}", []).append((entry["step"], np.float32(value)))
    per_step = {
        "combined/step_loss",
        "ripe/step_loss",
        "prix €/step_loss",
        "trainer/learning_rate",
        "trainer/batch_size",
    }
    assert {
        tag: series for tag, series in points().items() if tag.removeprefix("training/") not in per_step
    } == expected
    parts = np.add(each_step("ripe/step_loss"), each_step("prix €/step_loss"))
    assert each_step("combined/step_loss") == pytest.approx(parts, rel=1e-6)


def test_step_losses_are_those_of_gradient_descent():
    train(*slope_task(epochs=5))
    losses = np.array(each_step("y/step_loss"))
    assert losses[1:] / losses[:-1] == pytest.approx([0.8**2] * 4, rel=1e-5)
    assert each_step("combined/loss") == pytest.approx([entry["training_loss"] for entry in history()])


def test_a_new_run_leaves_no_points_of_the_old_one():
    train(*fruit_task(epochs=4))
    train(*fruit_task(epochs=2, evaluate_test_set=False), "--overwrite")
    train(*fruit_task(epochs=2, evaluate_test_set=False), "-o", "fresh")
    assert points() == points("fresh")


def test_a_run_whose_logs_were_deleted_resumes():
    train(*fruit_task(epochs=1))
    shutil.rmtree("run/logs")
    train(*fruit_task(epochs=2), "--resume")
    assert [step for step, _ in points()["training/combined/step_loss"]] == list(range(10, 19))
