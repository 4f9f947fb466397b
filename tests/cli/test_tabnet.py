"""The tabnet combiner."""

from functools import partial

import numpy as np
import pytest

import twins
from support import (
    RAW,
    each_step,
    floats,
    fruit,
    fruit_task,
    outcome,
    predict,
    refused,
    train,
    write_config,
    write_table,
)

X = np.random.default_rng(0).normal(size=(14, 5)).round(2)
CLASS = np.array([0, 1, 0, 2, 0, 1, 0, 0, 1, 2, 0, 1, 0, 2])  # by falling frequency, as the classes are
SMALL = {"type": "tabnet", "size": 3, "output_size": 4}
COMBINERS = {
    "ludwigs_shape": SMALL | {"dropout": 0, "sparsity": 0.3},
    "ghosts_and_entmax": SMALL
    | {"dropout": 0, "sparsity": 0.3, "num_steps": 2, "num_total_blocks": 2, "num_shared_blocks": 1}
    | {
        "relaxation_factor": 1.2,
        "bn_virtual_bs": 5,
        "bn_momentum": 0.3,
        "bn_epsilon": 0.1,
        "entmax_mode": "entmax15",
    },
}


def task(combiner):
    columns = dict(zip("pqrst", X.T, strict=True)) | {"label": np.array(list("abc"))[CLASS]}
    config = write_config(dict.fromkeys("pqrst", RAW), {"label": "category"}, combiner=combiner)
    return [write_table("data.csv", columns), "-c", config]


TASKS = {name: partial(task, combiner) for name, combiner in COMBINERS.items()}


def fruit_tabnet(*settings):
    keys = ", ".join(["type: tabnet, size: 4, output_size: 8, num_steps: 2, num_total_blocks: 2", *settings])
    return [*fruit_task(), "--set", f"combiner={{{keys}}}"]


@pytest.mark.parametrize("name", TASKS)
def test_outputs_and_gradients_match_pytorch(name):
    twins.check("tabnet", name, TASKS[name])


def test_it_learns_resumes_exactly_and_predicts_each_row_alone():
    arguments = fruit_tabnet("dropout: 0.2", "bn_virtual_bs: 12", "bn_momentum: 0.3")
    summary = train(*arguments, "--set", "trainer.epochs=8", "-o", "unbroken")
    assert summary["metrics"]["test"]["ripe"]["accuracy"] > 0.85
    train(*arguments, "--set", "trainer.epochs=4")
    train(*arguments, "--set", "trainer.epochs=8", "--resume")
    assert outcome() == outcome("unbroken")

    alone = write_table("one.csv", {name: cells[7:8] for name, cells in fruit().items()})
    among_all = floats(predict("run", "data.csv")["ripe_probability"])[7]
    assert floats(predict("run", alone)["ripe_probability"])[0] == pytest.approx(among_all, abs=1e-6)


def test_each_shard_has_its_share_of_the_penalty():
    """Each half of the batch holds the same rows, so its statistics are the whole batch's."""
    arguments = task(SMALL | {"dropout": 0, "sparsity": 0.3})
    twice = dict(zip("pqrst", np.vstack([X, X]).T, strict=True)) | {
        "label": np.array(list("abc"))[np.tile(CLASS, 2)]
    }
    write_table("data.csv", twice)
    settings = twins.ONE_STEP | {"trainer.batch_size": 28}
    for shards in (1, 2):
        chosen = settings | {"trainer.shards": shards}
        train(*arguments, *(f"--set={key}={value}" for key, value in chosen.items()), "-o", f"in{shards}")
    assert each_step("combined/step_loss", "in2") == pytest.approx(
        each_step("combined/step_loss", "in1"), rel=1e-5
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("num_shared_blocks: 3", "num_shared_blocks is 3, more than the 2"),
        ("entmax_mode: adaptive", "adaptive"),
    ],
)
def test_what_cannot_be_built_is_refused(setting, message):
    assert message in refused("train", *fruit_tabnet(setting))
