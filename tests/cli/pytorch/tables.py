"""Writes tables.json."""

import torch
from layers import batch_norm, classify, layer_norm, linear
from torch.nn import functional

import twins
from test_table_models import CLASS, TASKS, X


def normed_mlp(weights, training):
    x = batch_norm(
        weights, "combiner.fc.0", linear(weights, "combiner.fc.0", torch.tensor(X)), training
    ).relu()
    x = functional.gelu(layer_norm(weights, "combiner.fc.1", linear(weights, "combiner.fc.1", x)))
    return classify(weights, "label", x, CLASS)


if __name__ == "__main__":
    twins.record("tables", TASKS, {"normed_mlp": normed_mlp})
