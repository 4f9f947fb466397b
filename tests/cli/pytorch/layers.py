"""Etude's layers in PyTorch, by the names of their weights."""

import torch
from torch.nn import functional


def linear(weights, layer, x):
    return functional.linear(x, weights[f"{layer}.weight"].T, weights.get(f"{layer}.bias"))


def batch_norm(weights, layer, x, training, **settings):
    """The channels are dim 1, as in PyTorch."""
    parts = (weights[f"{layer}.norm.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
    return functional.batch_norm(x, *parts, training, **settings)


def layer_norm(weights, layer, x):
    return functional.layer_norm(
        x, x.shape[-1:], weights[f"{layer}.norm.weight"], weights[f"{layer}.norm.bias"]
    )


def classify(weights, output, hidden, classes):
    """A twin's result."""
    scores = linear(weights, f"decoders.{output}", hidden)
    return functional.cross_entropy(scores, torch.tensor(classes)), scores.softmax(-1)
