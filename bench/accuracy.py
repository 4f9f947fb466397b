"""How good the model is that Etude picks with no config, and what bfloat16 costs in accuracy."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from commands import Command, Json, run_json, say
from harness import Bench, Part, dataset, fashion_mnist, settings
from models import MEDIUM, vector_input
from page import Block, Rate, Row, Table, at_least, at_most
from peer import peer_command
from tables import ADULT_TARGET, HOUSING_TARGET, RMSE, hold_out, housing, read_lines

SEEDS = (1, 2, 3)
FOLDS = 5
METRIC_NAMES = {"accuracy": "accuracy", "roc_auc": "AUC", RMSE: "RMSE"}
LARGE_TARGETS = (("Adult", "accuracy", 0.870), ("Adult", "roc_auc", 0.925), ("Housing", RMSE, 47_000))
SECONDS_TARGET = 15
LIGHTGBM_MARGIN = 0.02
FASHION_EPOCHS = 5
BFLOAT16_MARGIN = 0.005


@dataclass(frozen=True)
class SmallTable:
    name: str
    file: str
    target: str
    identifiers: tuple[str, ...] = ()  # dropped for LightGBM; Etude must find them itself


SMALL_TABLES = (
    SmallTable("Titanic", "titanic/train.csv", "Survived", ("PassengerId", "Name", "Ticket")),
    SmallTable("Telco", "telco_churn/Telco-Customer-Churn.csv", "Churn", ("customerID",)),
    SmallTable("Red wine", "wine_quality/winequality-red.csv", "quality"),
    SmallTable("White wine", "wine_quality/winequality-white.csv", "quality"),
    SmallTable("Penguins", "penguins/penguins.csv", "species"),
)


def score(bench: Bench, training: Path, test: Path, target: str, seed: int) -> Json:
    """The test metrics of a run with no config and an empty cache, and its wall time."""
    bench.clear_cache()
    summary = bench.train([training, "--target", target, "--test", test, "--seed", str(seed)])
    return {key: summary[key] for key in ("wall_seconds", "flop_rate")} | dict(
        summary["metrics"]["test"][target]
    )


def measure_large(bench: Bench) -> Json:
    tasks = {
        "Adult": (dataset("adult/adult.data"), dataset("adult/adult.test"), ADULT_TARGET),
        "Housing": (*housing(bench), HOUSING_TARGET),
    }
    say("  Adult and housing")
    return {name: [score(bench, *task, seed) for seed in SEEDS] for name, task in tasks.items()}


def measure_folds(bench: Bench, small: SmallTable) -> Json:
    say(f"  {small.name}")
    source = dataset(small.file)
    order = list(range(len(read_lines(source)[1])))
    random.Random(0).shuffle(order)
    folds = [hold_out(bench, f"fold-{fold}", source, set(order[fold::FOLDS])) for fold in range(FOLDS)]
    ours = [score(bench, *files, small.target, seed) for seed, files in enumerate(folds, 1)]
    task = {
        "folds": [[str(path) for path in files] for files in folds],
        "target": small.target,
        "identifiers": small.identifiers,
        "regression": RMSE in ours[0],  # the task that Etude inferred
    }
    return {
        "etude": ours,
        "lightgbm": run_json([*peer_command("torch", "lightgbm_folds.py"), json.dumps(task)]),
    }


def measure_bfloat16(bench: Bench) -> Json:
    say("  Fashion-MNIST")
    training, test = fashion_mnist()
    config = MEDIUM.config([vector_input("image")], "label", FASHION_EPOCHS)
    common: Command = [training, "--test", test, *bench.config(config)]
    mixed = common + settings("trainer.use_mixed_precision=true")
    native = bench.train(mixed + settings("trainer.train_steps=1"))["engine"]["precision"] == "bfloat16"

    def accuracies(arguments: Command, **variables: object) -> list[float]:
        runs = [bench.train([*arguments, "--seed", str(seed)], **variables) for seed in SEEDS]
        return [summary["metrics"]["test"]["label"]["accuracy"] for summary in runs]

    return {
        "native": native,
        "float32": accuracies(common),
        "bfloat16": accuracies(mixed, ETUDE_BFLOAT16="" if native else "simulate"),
    }


def measure(bench: Bench) -> Json:
    large = measure_large(bench)
    small = {task.name: measure_folds(bench, task) for task in SMALL_TABLES}
    versions = [small[SMALL_TABLES[0].name]["lightgbm"]["version"]]
    return {"large": large, "small": small, "bfloat16": measure_bfloat16(bench), "versions": versions}


def form(value: float) -> str:
    return "{:,.0f}" if value >= 1000 else "{:.4f}"


def figure(value: float) -> str:
    return form(value).format(value)


def large_row(results: Json, name: str, metric: str, target: float) -> Row:
    label, scores = f"{name}, {METRIC_NAMES[metric]}", [scored[metric] for scored in results["large"][name]]
    bounded = at_most if metric == RMSE else at_least
    return [
        label,
        bounded(f"No config: {label}", mean(scores), target, form(target)),
        "; ".join(map(figure, scores)),
    ]


def time_row(name: str, runs: list[Json]) -> Row:
    slowest = max(scored["wall_seconds"] for scored in runs)
    return [name, at_most(f"No config: {name}, the whole run", slowest, SECONDS_TARGET, "{:.1f} s")]


def small_rows(name: str, scores: Json) -> list[Row]:
    rows: list[Row] = []
    for metric in scores["lightgbm"]["folds"][0]:
        ours = [fold[metric] for fold in scores["etude"]]
        theirs = [fold[metric] for fold in scores["lightgbm"]["folds"]]
        label, sign = f"{name}, {METRIC_NAMES[metric]}", -1 if metric == RMSE else 1
        lead, first_lead = sign * (mean(ours) / mean(theirs) - 1), sign * (ours[0] / theirs[0] - 1)
        goal = at_least(f"No config, lead over LightGBM: {label}", lead, -LIGHTGBM_MARGIN, "{:+.1%}")
        rows.append([label, figure(mean(ours)), figure(mean(theirs)), goal, f"{first_lead:+.1%}"])
    return rows


def bfloat16_row(scores: Json) -> Row:
    full, mixed = mean(scores["float32"]), mean(scores["bfloat16"])
    remark = "" if scores["native"] else " (simulated rounding)"
    subject = f"Points of accuracy that bfloat16 gains on Fashion-MNIST{remark}"
    gain = at_least(subject, 100 * (mixed - full), -100 * BFLOAT16_MARGIN, "{:+.2f}")
    return ["Fashion-MNIST, accuracy", figure(full), figure(mixed) + remark, gain]


def render(results: Json) -> list[Block]:
    large = results["large"].items()
    return [
        Table(["No config", "Mean", "Each seed"], (large_row(results, *target) for target in LARGE_TARGETS)),
        Table(["No config", "Slowest run"], (time_row(*item) for item in large)),
        Table(
            ["No config, five folds", "Etude", "LightGBM", "Etude's lead", "In the first fold"],
            (row for name, scores in results["small"].items() for row in small_rows(name, scores)),
        ),
        Table(
            ["Medium MLP", "float32", "bfloat16", "Difference (points)"], [bfloat16_row(results["bfloat16"])]
        ),
        *(Rate(f"{name}, with no config", mean(run["flop_rate"] for run in runs)) for name, runs in large),
    ]


PARTS = {"accuracy": Part(measure, render)}
