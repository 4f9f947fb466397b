"""Writes tabnet.json."""

import math
from functools import partial

import torch
from layers import batch_norm, classify, linear
from torch.nn import functional

import twins
from test_tabnet import CLASS, COMBINERS, TASKS, X

DEFAULTS = {"num_steps": 3, "num_total_blocks": 4, "num_shared_blocks": 2, "relaxation_factor": 1.5}
DEFAULTS |= {"bn_epsilon": 1e-3, "bn_momentum": 0.05, "bn_virtual_bs": 1024, "entmax_mode": "sparsemax"}


def sparsemax(x):
    top = x.sort(descending=True).values
    thresholds = (top.cumsum(1) - 1) / torch.arange(1, x.shape[1] + 1)
    return (x - thresholds.gather(1, (top > thresholds).sum(1, keepdim=True) - 1)).relu()


def entmax15(x):
    top, count = (x / 2).sort(descending=True).values, torch.arange(1, x.shape[1] + 1)
    mean, square = top.cumsum(1) / count, (top**2).cumsum(1) / count
    thresholds = mean - (1 / count - square + mean**2).clamp(min=1e-30).sqrt()
    return (x / 2 - thresholds.gather(1, (top >= thresholds).sum(1, keepdim=True) - 1)).relu() ** 2


def ghost_norm(weights, layer, x, training, config):
    """Every group starts from the same running statistics, and counts by its rows."""
    groups = x.tensor_split(math.ceil(len(x) / config["bn_virtual_bs"]))
    names = [f"{layer}.norm.running_{part}" for part in ("mean", "var")]
    copies = [weights | {name: weights[name].clone() for name in names} for _ in groups]
    settings = {"eps": config["bn_epsilon"], "momentum": config["bn_momentum"]}
    pairs = list(zip(copies, groups, strict=True))
    y = torch.cat([batch_norm(own, layer, group, training, **settings) for own, group in pairs])
    for name in names:
        weights[name] = sum(own[name] * len(group) / len(x) for own, group in pairs)
    return y


def transform(weights, step, x, training, config):
    for block in range(config["num_total_blocks"]):
        layer = f"combiner.steps.{step}.blocks.{block}"
        halves = linear(
            weights, f"combiner.shared.{block}" if block < config["num_shared_blocks"] else layer, x
        )
        gated = functional.glu(ghost_norm(weights, layer, halves, training, config))
        x = (gated + x) * math.sqrt(0.5) if block else gated
    return x


def tabnet(config, weights, training):
    settings = {"eps": config["bn_epsilon"], "momentum": config["bn_momentum"]}
    features = batch_norm(weights, "combiner", torch.tensor(X), training, **settings)
    width, choose = (
        config["output_size"],
        {"sparsemax": sparsemax, "entmax15": entmax15}[config["entmax_mode"]],
    )
    state, prior, decision, entropy = transform(weights, 0, features, training, config), 1, 0, 0
    for step in range(1, config["num_steps"] + 1):
        layer = f"combiner.steps.{step}.attention"
        mask = choose(
            prior * ghost_norm(weights, layer, linear(weights, layer, state[:, width:]), training, config)
        )
        prior = prior * (config["relaxation_factor"] - mask)
        entropy -= (mask * (mask + 1e-5).log()).sum(1).mean() / config["num_steps"]
        state = transform(weights, step, mask * features, training, config)
        decision = decision + state[:, :width].relu()
    loss, outputs = classify(weights, "label", linear(weights, "combiner.projection", decision), CLASS)
    return loss + config["sparsity"] * entropy, outputs


if __name__ == "__main__":
    twins.record("tabnet", TASKS, {name: partial(tabnet, DEFAULTS | own) for name, own in COMBINERS.items()})
