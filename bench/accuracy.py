"""How good the model is that Etude picks with no config, and what bfloat16 costs in accuracy."""

import json
import random
import tempfile
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from harness import Bench, Command, Json, dataset, fashion_mnist, peer_command, run_json, say
from models import MEDIUM, vector_input
from page import circumstances, table, verdict

SEEDS = (1, 2, 3)
FOLDS = 5
RMSE = "root_mean_squared_error"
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


def read_lines(path: Path) -> tuple[str, list[str]]:
    header, *rows = filter(None, path.read_text().splitlines())
    return header, rows


def hold_out(bench: Bench, name: str, source: Path, held: Container[int]) -> tuple[Path, Path]:
    """Cuts a CSV with a record on each line into a training file and a test file."""
    header, rows = read_lines(source)

    def write(part: str, wanted: bool) -> Path:
        chosen = [row for number, row in enumerate(rows) if (number in held) == wanted]
        return bench.write(f"{name}-{part}.csv", "\n".join([header, *chosen, ""]))

    return write("training", False), write("test", True)


def score(bench: Bench, training: Path, test: Path, target: str, seed: int) -> Json:
    """The test metrics of a run with no config and an empty cache, and its wall time."""
    with tempfile.TemporaryDirectory(dir=bench.work) as cache:
        arguments: Command = [training, "--target", target, "--test", test, "--seed", str(seed)]
        summary = bench.train(arguments, {"ETUDE_CACHE": cache})
    return {**summary["metrics"]["test"][target], "wall_seconds": summary["wall_seconds"]}


def measure_large(bench: Bench) -> Json:
    housing = dataset("california_housing/housing.csv")
    every_fifth = range(0, len(read_lines(housing)[1]), 5)
    tasks = {
        "Adult": (dataset("adult/adult.data"), dataset("adult/adult.test"), "column_15"),
        "Housing": (*hold_out(bench, "housing", housing, every_fifth), "median_house_value"),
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
    common: Command = [training, "--test", test]
    common += ["-c", bench.write("fashion.yaml", json.dumps(config))]
    mixed: Command = [*common, "--set", "trainer.use_mixed_precision=true"]
    trial = bench.train([*mixed, "--set", "trainer.epochs=1"], {"ETUDE_BFLOAT16": ""})
    native = trial["engine"]["precision"] == "bfloat16"

    def accuracies(arguments: Command, environment: dict[str, str]) -> list[float]:
        runs = [bench.train([*arguments, "--seed", str(seed)], environment) for seed in SEEDS]
        return [summary["metrics"]["test"]["label"]["accuracy"] for summary in runs]

    return {
        "native": native,
        "float32": accuracies(common, {}),
        "bfloat16": accuracies(mixed, {"ETUDE_BFLOAT16": "" if native else "simulate"}),
    }


def measure(bench: Bench) -> Json:
    large = measure_large(bench)
    small = {task.name: measure_folds(bench, task) for task in SMALL_TABLES}
    version = small[SMALL_TABLES[0].name]["lightgbm"]["version"]
    bfloat16 = measure_bfloat16(bench)
    return {
        "large": large,
        "small": small,
        "bfloat16": bfloat16,
        "circumstances": circumstances(bench, [version]),
    }


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4f}"


def gain(metric: str, ours: float, theirs: float) -> float:
    """Relative, and positive where ours is better."""
    return (theirs - ours if metric == RMSE else ours - theirs) / theirs


def large_row(results: Json, name: str, metric: str, target: float) -> list[str]:
    scores = [scored[metric] for scored in results["large"][name]]
    slowest = max(scored["wall_seconds"] for scored in results["large"][name])
    return [
        f"{name}, {METRIC_NAMES[metric]}",
        figure(mean(scores)),
        "; ".join(map(figure, scores)),
        verdict(figure(target), gain(metric, mean(scores), target) >= 0),
        f"{slowest:.1f}",
        verdict(f"{SECONDS_TARGET}", slowest <= SECONDS_TARGET),
    ]


def small_rows(name: str, scores: Json) -> list[list[str]]:
    rows = []
    for metric in scores["lightgbm"]["folds"][0]:
        ours = mean(fold[metric] for fold in scores["etude"])
        theirs = mean(fold[metric] for fold in scores["lightgbm"]["folds"])
        lead = gain(metric, ours, theirs)
        target = verdict(f"{-LIGHTGBM_MARGIN:.0%}", lead >= -LIGHTGBM_MARGIN)
        rows.append([f"{name}, {METRIC_NAMES[metric]}", figure(ours), figure(theirs), f"{lead:+.1%}", target])
    return rows


def bfloat16_row(scores: Json) -> list[str]:
    full, mixed = mean(scores["float32"]), mean(scores["bfloat16"])
    return [
        "Fashion-MNIST, accuracy",
        figure(full),
        figure(mixed) + ("" if scores["native"] else " (simulated rounding)"),
        f"{100 * (mixed - full):+.2f}",
        verdict(f"{-100 * BFLOAT16_MARGIN}", mixed - full >= -BFLOAT16_MARGIN),
    ]


def render(results: Json) -> str:
    parts = [
        results["circumstances"],
        table(
            ["No config", "Mean", "Each seed", "Target", "Slowest run (s)", "Target"],
            (large_row(results, *target) for target in LARGE_TARGETS),
        ),
        table(
            ["No config, five folds", "Etude", "LightGBM", "Etude's lead", "Target"],
            (row for name, scores in results["small"].items() for row in small_rows(name, scores)),
        ),
        table(
            ["Medium MLP", "float32", "bfloat16", "Difference (points)", "Target"],
            [bfloat16_row(results["bfloat16"])],
        ),
    ]
    return "\n\n".join(parts)


PARTS = {"accuracy": (measure, render)}
