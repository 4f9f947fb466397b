"""Hyperband searches beside other tuners."""

import csv
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from commands import ISOLATED, Command, Json, run_json, say, with_variables
from harness import ROOT, THREADS, Bench, Part, dataset, settings
from page import Block, Rate, Row, Table, at_least
from peer import peer_command
from tables import ADULT_NUMBERS, ADULT_TARGET, SPLITS, adult_features, split_rows

MAX_T, LUDWIG_SECONDS = 27, 150
STANDARD_ERROR = 0.004  # of an accuracy on Adult's test rows
SEARCH_TARGETS, EPOCH_TARGETS = {"KerasTuner": 30}, {"Ray Tune": 8, "Optuna": 2.5}
SIGNAL_MAX_T, SIGNAL_ROWS, SIGNAL_STEPS = 9, 400, 1000
PEERS = {
    "KerasTuner": ("keras", "keras_searches.py"),
    "Ray Tune": ("torch", "torch_searches.py", "ray"),
    "Optuna": ("torch", "torch_searches.py", "optuna"),
    "Ludwig": ("ludwig", "ludwig_search.py"),
}


def busy(search: Json) -> float:
    return float(search["processor_seconds"] / search["wall_seconds"] / THREADS)


def tune(bench: Bench, arguments: Command, output: str, metric: str, rounds: int) -> Json:
    """The round of median time."""
    runs = [run_json(bench.tune_command(arguments)) for _ in range(rounds)]
    middle = sorted(runs, key=lambda result: result["wall_seconds"])[len(runs) // 2]
    trials = bench.trials()
    return {key: middle[key] for key in ("wall_seconds", "processor_seconds", "epochs")} | {
        "trials": len(trials),
        "flops": sum(trial["flops"] * trial["epochs"] for trial in trials if trial["epochs"]),
        "score": middle["metrics"]["test"][output][metric],
    }


def run_peer(bench: Bench, name: str, task: Json) -> Json:
    say(f"  {name}")
    folder = bench.work / "peer"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path = bench.write("task.json", json.dumps(task | {"folder": str(folder)}))
    peer, script, *arguments = PEERS[name]
    return run_json(
        [*ISOLATED, *with_variables(ETUDE_BENCH_TASK=path), *peer_command(peer, script), *arguments]
    )


def share_task(bench: Bench, data: Path, x: list[Any], y: Any) -> Json:
    """The peers get the winner's splits as arrays that are ready for training, and the trials' parameters."""
    shutil.rmtree(bench.run_folder, ignore_errors=True)
    shutil.copytree(bench.study / "best", bench.run_folder)
    rows = split_rows(bench, data)
    arrays = {
        f"{split}_x{number or ''}": part[rows[split]] for split in SPLITS for number, part in enumerate(x)
    }
    np.savez(bench.work / "arrays.npz", **arrays, **{f"{split}_y": y[rows[split]] for split in SPLITS})
    trials = sorted(bench.trials(), key=lambda trial: trial["id"])
    drawn = [{key: trial[key] for key in ("params", "bracket")} for trial in trials]
    return {"arrays": str(bench.work / "arrays.npz"), "rows": rows, "trials": drawn, "data": str(data)}


def adult_arrays(data: Path) -> tuple[Any, Any]:
    with data.open() as file:
        *columns, labels = np.array([row for row in csv.reader(file, skipinitialspace=True) if row]).T
    parts = []
    for number, column in enumerate(columns, 1):
        if number in ADULT_NUMBERS:
            values = column.astype(float)[:, None]
            parts.append((values - values.mean()) / values.std())
        else:
            parts.append(column[:, None] == np.unique(column))
    return np.hstack(parts).astype(np.float32), (labels == ">50K").astype(np.int64)


def measure_hyperband(bench: Bench) -> Json:
    data = dataset("adult/adult.data")
    config, features = ROOT / "examples/search/mlp.yaml", adult_features()
    arguments: Command = [data, "-c", config, *settings(f"hyperopt.executor.scheduler.max_t={MAX_T}")]
    arguments += settings(*(f"{key}={json.dumps(value)}" for key, value in features.items()))
    results = {"Etude": tune(bench, arguments, ADULT_TARGET, "accuracy", min(bench.rounds, 3))}
    x, y = adult_arrays(data)
    task = share_task(bench, data, [x], y) | {
        "max_t": MAX_T,
        "config": str(config),
        "features": features,
        "ludwig_seconds": LUDWIG_SECONDS,
    }
    task |= {"model": "mlp", "objective": "val_loss", "batch": 128, "compile": {"steps_per_execution": 32}}
    results |= {name: run_peer(bench, name, task) for name in PEERS}
    return {"tuners": results, "versions": [results[name]["version"] for name in PEERS]}


def render_hyperband(results: Json) -> list[Block]:
    ours = results["tuners"]["Etude"]
    rivals = {name: result for name, result in results["tuners"].items() if result is not ours}

    def figures(name: str, result: Json) -> Row:
        seconds, counts = result["wall_seconds"], [str(result[key]) for key in ("trials", "epochs")]
        return [name, *counts, f"{seconds:.1f}", f"{1000 * seconds / result['epochs']:.1f}"]

    def rival_row(name: str, result: Json) -> Row:
        whole = result["wall_seconds"] / ours["wall_seconds"]
        per_epoch = whole * ours["epochs"] / result["epochs"]
        subject = f"Hyperband on Adult, times {name}'s speed"
        return [
            *figures(name, result),
            at_least(subject, whole, SEARCH_TARGETS[name]) if name in SEARCH_TARGETS else f"{whole:.2f}",
            at_least(f"{subject} per epoch", per_epoch, EPOCH_TARGETS[name])
            if name in EPOCH_TARGETS
            else f"{per_epoch:.2f}",
            f"{result['score']:.4f}",
        ]

    subject = "Hyperband on Adult: the winner's test accuracy, against the best peer's less a standard error"
    least = max(result["score"] for result in rivals.values()) - STANDARD_ERROR
    own: Row = [*figures("Etude", ours), "", "", at_least(subject, ours["score"], least, "{:.4f}")]
    needed = SEARCH_TARGETS["KerasTuner"] * ours["flops"] / rivals["KerasTuner"]["wall_seconds"]
    header = ["Tuner", "Configurations", "Epochs", "Seconds", "ms an epoch", "Ratio", "Ratio per epoch"]
    return [
        Table(
            [*header, "Test accuracy of the winner"], [own, *(rival_row(*item) for item in rivals.items())]
        ),
        f"Etude's search is {ours['flops'] / 1e12:.1f} TFLOP, with both cores {busy(ours):.0%} busy. "
        f"Its target against KerasTuner would take {needed / 1e9:.0f} GFLOP/s.",
        Rate("Hyperband on Adult, the whole process", ours["flops"] / ours["wall_seconds"]),
    ]


def measure_branches(bench: Bench) -> Json:
    random = np.random.default_rng(0)
    levels = random.standard_normal((6, SIGNAL_ROWS, 1, 9), dtype=np.float32)
    x = list(levels + random.standard_normal((6, SIGNAL_ROWS, SIGNAL_STEPS, 9), dtype=np.float32))
    y = np.abs(levels[:, :, 0, 0]).sum(axis=0)
    y = (y - y.mean()) / y.std()
    data = bench.work / "signals.npz"
    np.savez(data, y=y, **{f"signal_{number}": signal for number, signal in enumerate(x)})
    arguments: Command = [data, "--target", "y", "-c", ROOT / "examples/search/branches.yaml"]
    arguments += settings(f"hyperopt.executor.scheduler.max_t={SIGNAL_MAX_T}")
    results = {"Etude": tune(bench, arguments, "y", "mean_absolute_error", 1)}
    task = share_task(bench, data, x, y) | {
        "max_t": SIGNAL_MAX_T,
        "model": "branches",
        "objective": "val_mae",
    }
    results["KerasTuner"] = run_peer(
        bench, "KerasTuner", task | {"batch": 64, "compile": {"jit_compile": False}}
    )
    return {"tuners": results, "versions": [results["KerasTuner"]["version"]]}


def render_branches(results: Json) -> list[Block]:
    both, subject = list(results["tuners"].values()), "The convolutional search"
    ours, theirs = both
    ratio = at_least(f"{subject}, times KerasTuner's speed", theirs["wall_seconds"] / ours["wall_seconds"], 3)
    own_share = at_least(f"{subject}: both cores busy", busy(ours), 0.85, "{:.0%}")
    rows: list[Row] = [
        ["Epochs", *(str(search["epochs"]) for search in both)],
        ["Seconds", *(f"{search['wall_seconds']:.1f}" for search in both), ratio],
        ["Both cores busy", own_share, f"{busy(theirs):.0%}"],
        ["Test MAE of the winner", *(f"{search['score']:.3f}" for search in both)],
    ]
    return [Table(["", "Etude", "KerasTuner", "Ratio"], rows)]


PARTS = {
    "hyperband": Part(measure_hyperband, render_hyperband),
    "convolutional_search": Part(measure_branches, render_branches),
}
