"""Models for tables against their twins in PyTorch."""

import numpy as np
import pytest

import twins
from support import RAW, write_config, write_table

X = np.random.default_rng(0).normal(size=(12, 3)).round(2)
CLASS = np.array([0, 1, 0, 2, 0, 1, 0, 0, 1, 2, 0, 1])  # by falling frequency, as the classes are


def normed_mlp():
    columns = {"p": X[:, 0], "q": X[:, 1], "r": X[:, 2], "label": np.array(list("abc"))[CLASS]}
    layers = [{"output_size": 9, "norm": "batch"}, {"output_size": 5, "norm": "layer", "activation": "gelu"}]
    combiner = {"type": "concat", "fc_layers": layers}
    config = write_config(dict.fromkeys("pqr", RAW), {"label": "category"}, combiner=combiner)
    return [write_table("data.csv", columns), "-c", config]


TASKS = {"normed_mlp": normed_mlp}


@pytest.mark.parametrize("name", TASKS)
def test_outputs_and_gradients_match_pytorch(name):
    twins.check("tables", name, TASKS[name])
