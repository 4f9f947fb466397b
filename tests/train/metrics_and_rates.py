"""Writes metrics_and_rates.json: scikit-learn's metrics and PyTorch's learning rates, for the C tests."""

import json
from pathlib import Path

import numpy as np
import torch
from sklearn import metrics
from torch.optim import lr_scheduler

ROWS = 60
random = np.random.default_rng(1)


def case(predictions, targets, **expected):
    return {
        "predictions": predictions.ravel().tolist(),
        "targets": targets.ravel().tolist(),
        "expected": expected,
    }


def binary():
    targets = random.integers(0, 2, ROWS)
    true = np.round((random.random(ROWS) * 0.7 + 0.3 * targets) * 16) / 16  # many ties, one at the threshold
    chosen = true >= 0.625
    return case(
        np.stack([1 - true, true], axis=1),
        targets,
        roc_auc=metrics.roc_auc_score(targets, true),
        accuracy=metrics.accuracy_score(targets, chosen),
        precision=metrics.precision_score(targets, chosen),
        recall=metrics.recall_score(targets, chosen),
        specificity=metrics.recall_score(targets, chosen, pos_label=0),
    )


def category():
    targets = random.integers(0, 4, ROWS)
    probabilities = random.dirichlet(np.ones(4), ROWS).round(4)
    return case(
        probabilities,
        targets,
        accuracy=metrics.accuracy_score(targets, probabilities.argmax(axis=1)),
        hits_at_k=metrics.top_k_accuracy_score(targets, probabilities, k=2),
    )


def values(width, mean):
    targets = (mean + random.normal(size=(ROWS, width)) * np.arange(1, width + 1)).round(2)
    predictions = (targets + random.normal(size=targets.shape) / 2).round(2)
    result = case(
        predictions,
        targets,
        mean_squared_error=metrics.mean_squared_error(targets, predictions),
        root_mean_squared_error=metrics.root_mean_squared_error(targets.ravel(), predictions.ravel()),
        mean_absolute_error=metrics.mean_absolute_error(targets, predictions),
        mean_absolute_percentage_error=metrics.mean_absolute_percentage_error(targets, predictions),
        r2=metrics.r2_score(targets, predictions),
    )
    if width == 1:
        error = metrics.root_mean_squared_error(targets / targets, predictions / targets)
        result["expected"]["root_mean_squared_percentage_error"] = error
    return result


def rates(config, make, **options):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    scheduler = make(optimizer, **options)
    course = []
    for step in range(25):
        if step:
            optimizer.step()
            scheduler.step()
        course.append(scheduler.get_last_lr()[0])
    return {"config": config, "rates": course}


one_cycle, cosine = lr_scheduler.OneCycleLR, lr_scheduler.CosineAnnealingWarmRestarts
peers = {
    "binary": binary(),
    "category": category(),
    "number": values(1, mean=1e8),  # far from zero, where a sum of squares would lose the variance
    "vector": values(3, mean=-20),
    "schedules": [
        rates("decay: one_cycle", one_cycle, max_lr=0.5, total_steps=25),
        rates(
            "{decay: one_cycle, max_lr: 2, pct_start: 0.02, div_factor: 4, final_div_factor: 10}",
            one_cycle,
            max_lr=2,
            total_steps=25,
            pct_start=0.02,
            div_factor=4,
            final_div_factor=10,
        ),
        rates("decay: cosine", cosine, T_0=10),
        rates("{decay: cosine, t_0: 3, t_mult: 2, eta_min: 0.1}", cosine, T_0=3, T_mult=2, eta_min=0.1),
        rates("{decay: polynomial, polynomial_power: 2}", lr_scheduler.PolynomialLR, total_iters=25, power=2),
    ],
}
lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in peers.items()]
Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
