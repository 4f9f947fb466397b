"""Writes optimizer_steps.json: the weights after 20 of PyTorch's steps, for test_optimizers.c.

A new optimizer or option needs only a line in CONFIGS.
"""

import json
from pathlib import Path
from typing import Any

import torch

CONFIGS: list[dict[str, Any]] = [
    {"type": "sgd"},
    {"type": "sgd", "weight_decay": 0.1},
    {"type": "sgd", "momentum": 0.9},
    {"type": "sgd", "momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1},
    {"type": "sgd", "momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    {"type": "adam"},
    {"type": "adam", "betas": [0.5, 0.9], "eps": 0.01},
    {"type": "adam", "weight_decay": 0.1},
    {"type": "adam", "betas": [0.9, 0.8], "amsgrad": True},
    {"type": "adamw", "weight_decay": 0.1},
    {"type": "adamw", "betas": [0.9, 0.8], "amsgrad": True, "weight_decay": 0.3},
    {"type": "rmsprop"},
    {"type": "rmsprop", "alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1},
    {"type": "rmsprop", "centered": True, "eps": 0.01},
    {"type": "rmsprop", "centered": True, "momentum": 0.5},
    {"type": "adagrad"},
    {"type": "adagrad", "initial_accumulator_value": 0.5, "lr_decay": 0.1, "weight_decay": 0.1},
    {"type": "sparse_adam"},
    {"type": "sparse_adam", "betas": [0.5, 0.9], "eps": 0.01},
]
OPTIMIZERS = {name.lower(): value for name, value in vars(torch.optim).items() if isinstance(value, type)}
STEPS, WEIGHTS = 20, 19

torch.manual_seed(1)
torch.set_default_dtype(torch.float64)
start = (torch.randn(WEIGHTS) * 16).round() / 16
rates = [(1 + step % 3) / 64 for step in range(STEPS)]
gradients = (torch.randn(STEPS, WEIGHTS) * 16).round() / 16
gradients[:, 0] = 0  # a weight that no row reaches
gradients[3:, 1] = 0
gradients[:, 2] /= 2**26  # as small as Adam's epsilon
touched = torch.rand(STEPS, WEIGHTS) < 0.4  # for a lazy optimizer, to which each weight is a table's row
touched[:, 3] = False


def final_weights(config: dict[str, Any]) -> list[float]:
    weights = start.clone().requires_grad_()
    options = {key: value for key, value in config.items() if key != "type"}
    optimizer = OPTIMIZERS[config["type"].replace("_", "")]([weights], **options)
    lazy = isinstance(optimizer, torch.optim.SparseAdam)
    for rate, gradient, rows in zip(rates, gradients, touched, strict=True):
        optimizer.param_groups[0]["lr"] = rate
        sparse = torch.sparse_coo_tensor(rows.nonzero().T, gradient[rows], [WEIGHTS], check_invariants=True)
        weights.grad = sparse if lazy else gradient.clone()
        optimizer.step()
    return [round(weight, 8) for weight in weights.tolist()]


values = {
    "start": start.tolist(),
    "rates": rates,
    "gradients": gradients.tolist(),
    "marks": (touched * 2 ** torch.arange(WEIGHTS)).sum(1).tolist(),
    "cases": [{"config": config, "weights": final_weights(config)} for config in CONFIGS],
}
lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
