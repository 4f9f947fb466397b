"""Compares a model with its twin in PyTorch, which starts from the same weights.

A task writes a few rows and a config without dropout, and returns the arguments of `etude train`, the data
first. Its twin, in pytorch/FAMILY.py, is a function (weights, training) -> (loss, outputs) over all the rows.
Running that file with PyTorch stores a digest of its results beside it, so the tests need no PyTorch.
"""

import json
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from support import each_step, predict, train

FOLDER = Path(__file__).resolve().parent / "pytorch"
ONE_STEP = {
    "preprocessing.split.probabilities": "[1, 0, 0]",
    "trainer.epochs": 1,
    "trainer.batch_size": 64,
    "trainer.shards": 1,
    "trainer.optimizer": "{type: sgd}",
    "trainer.learning_rate_scheduler": "{decay: null}",
    "trainer.should_shuffle": "false",
    "trainer.weight_averaging": 0,
}


def descend(arguments, rate, run):
    settings = ONE_STEP | {"trainer.learning_rate": rate}
    train(
        *arguments,
        *(word for item in settings.items() for word in ("--set", "{}={}".format(*item))),
        "-o",
        run,
    )
    return {name: value.astype(float) for name, value in load_file(f"{run}/model/model.safetensors").items()}


def numeric_outputs(data):
    """[rows, values]: the probabilities of the classes, or else the predicted numbers."""
    table = predict("before", data)
    names = [name for name in table if "_probabilities_" in name] or [
        n for n in table if n.endswith("_predictions")
    ]
    return np.hstack(
        [[cell.strip("[]").replace(",", " ").split() for cell in table[n]] for n in names]
    ).astype(float)


def digest(name, values):
    """The length, and four seeded projections that any wrong element moves."""
    flat = np.ravel(values)
    directions = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(4, flat.size))
    return [float(f"{value:.7g}") for value in (np.linalg.norm(flat), *directions @ flat)]


def is_statistic(name):
    return ".running_" in name


def check(family, name, task, outputs=numeric_outputs, tolerance=5e-4):
    """`outputs` is None for a model whose predictions are not numbers."""
    expected = json.loads((FOLDER / f"{family}.json").read_text())[name]
    arguments = task()
    before, after = descend(arguments, 0, "before"), descend(arguments, 1, "after")
    found = {key: value if is_statistic(key) else value - after[key] for key, value in before.items()}
    found["loss"] = each_step("combined/step_loss", "before")
    if outputs:
        found["outputs"] = outputs(arguments[0])
    assert sorted(found) == sorted(expected)
    for key, values in found.items():
        rounding = 1e-6 * (1 + np.linalg.norm(before.get(key, 0)))  # of a difference of weights
        np.testing.assert_allclose(
            digest(key, values),
            expected[key],
            rtol=0,
            atol=tolerance * expected[key][0] + rounding,
            err_msg=key,
        )


def results_of(twin, start):
    import torch

    torch.set_default_dtype(torch.float64)
    weights = {key: torch.tensor(value, requires_grad=not is_statistic(key)) for key, value in start.items()}
    for key in filter(is_statistic, weights):
        weights[key].fill_(key.endswith("_var"))
    loss, _ = twin(weights, True)
    loss.backward()
    results = {key: value if is_statistic(key) else value.grad for key, value in weights.items()}
    results |= {"loss": loss, "outputs": twin(weights, False)[1]}
    return {key: digest(key, value.detach().numpy()) for key, value in results.items() if value is not None}


def record(family, tasks, twins):
    lines = []
    for name, task in tasks.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["ETUDE_CACHE"] = f"{folder}/cache"
            results = results_of(twins[name], descend(task(), 0, "before"))
            os.chdir(FOLDER)
        lines.append(f"{json.dumps(name)}: {json.dumps(results, separators=(',', ':'))}")
    (FOLDER / f"{family}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
