"""How well the search searches: TPE's regret beside Optuna's, and five minutes on the housing data."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

from commands import Command, Json, run, run_json, say
from harness import Bench, Needs, Part
from page import Block, Goal, Row, Table, at_most
from peer import peer_command
from tables import HOUSING_TARGET, RMSE, housing

SEEDS = 30
TRIALS = 100
HELD_OUT = "Styblinski-Tang-4"  # has no target; TPE's constants were chosen on the others
HOUSING_SECONDS = 300
HOUSING_RMSE = 45_000
TREES, TREE_RATES = 1500, (0.01, 0.03, 0.1)


def uniform(lower: float, upper: float, **when: int) -> Json:
    return {"space": "uniform", "lower": lower, "upper": upper} | ({"when": when} if when else {})


def either(**when: int) -> Json:
    return {"space": "choice", "categories": [0, 1]} | ({"when": when} if when else {})


def square(term: str) -> str:
    return f"({term}) * ({term})"


def hartmann() -> str:
    wells = [
        (1.0, (10, 3, 17, 3.5, 1.7, 8), (1312, 1696, 5569, 124, 8283, 5886)),
        (1.2, (0.05, 10, 17, 0.1, 8, 14), (2329, 4135, 8307, 3736, 1004, 9991)),
        (3.0, (3, 3.5, 1.7, 10, 17, 8), (2348, 1451, 3522, 2883, 3047, 6650)),
        (3.2, (17, 8, 0.05, 10, 0.1, 14), (4047, 8828, 8732, 5743, 1091, 381)),
    ]
    formula = "3.32237"
    for depth, scales, centre in wells:
        terms = [f"{scales[i]} * {square(f'x{i} - {centre[i] / 1e4}')}" for i in range(6)]
        formula += f" - {depth} * exp(-({' + '.join(terms)}))"
    return formula


# Each formula gives the regret, and is both awk and Python. A parameter that does not apply is 0.
PROBLEMS: dict[str, Json] = {
    "Branin": {
        "parameters": {"x": uniform(-5, 10), "y": uniform(0, 15)},
        "formula": square(f"y - {5.1 / (4 * math.pi**2)} * x * x + {5 / math.pi} * x - 6")
        + f" + {10 - 10 / (8 * math.pi)} * cos(x) + 10 - 0.397887",
    },
    "Hartmann-6": {"parameters": {f"x{i}": uniform(0, 1) for i in range(6)}, "formula": hartmann()},
    "A tree of conditions": {
        "parameters": {"a": either(), "b": either(a=0), "c": either(a=1)}
        | {"r": uniform(0, 1, a=0), "s": uniform(0, 1, a=1)}
        | {
            "w": uniform(-1, 1, b=0),
            "x": uniform(-1, 1, b=1),
            "y": uniform(-1, 1, c=0),
            "z": uniform(-1, 1, c=1),
        },
        "formula": "0.2 * a + 0.1 * (b + c) + r + s + w * w + x * x + y * y + z * z",
    },
    HELD_OUT: {
        "parameters": {name: uniform(-5, 5) for name in "wxyz"},
        "formula": " + ".join(
            f"({square(f'{v} * {v}')} - 16 * {v} * {v} + 5 * {v}) / 2 + 39.16617" for v in "wxyz"
        ),
    },
}


def regret(bench: Bench, problem: Json, seed: int) -> float:
    space = bench.config({"hyperopt": {"parameters": problem["parameters"]}})
    values = [f"-v{name}={{{name}}}" for name in problem["parameters"]]
    program = f'BEGIN {{ printf "loss=%.12g\\n", {problem["formula"]} }}'
    run(
        bench.tune_command(
            [*space, "--seed", str(seed), "--trials", str(TRIALS), "--", "awk", *values, program]
        )
    )
    return float(bench.trials()[0]["score"])


def measure_regret(bench: Bench) -> Json:
    say("  Etude")
    ours = {
        name: [regret(bench, problem, seed) for seed in range(SEEDS)] for name, problem in PROBLEMS.items()
    }
    say("  Optuna")
    task = {"problems": PROBLEMS, "seeds": SEEDS, "trials": TRIALS}
    theirs = run_json([*peer_command("torch", "optuna_regret.py"), json.dumps(task)])
    return {"etude": ours, "optuna": theirs["regrets"], "versions": [theirs["version"]]}


def render_regret(results: Json) -> list[Block]:
    def cell(name: str, statistic: Callable[[list[float]], float]) -> str | Goal:
        ours, theirs = statistic(results["etude"][name]), min(map(statistic, results["optuna"][name]))
        goal = at_most(f"TPE's {statistic.__name__} regret against Optuna's: {name}", ours, theirs, "{:.4f}")
        return f"{ours:.4f} ({theirs:.4f})" if name == HELD_OUT else goal

    rows: list[Row] = [[name, cell(name, median), cell(name, mean)] for name in results["etude"]]
    return [Table(["Function", "Median regret (Optuna's)", "Mean regret (Optuna's)"], rows)]


def boosted_trees(training: Path, test: Path) -> Json:
    """At the rate that does best on the test rows."""
    task = {
        "folds": [[str(training), str(test)]],
        "target": HOUSING_TARGET,
        "identifiers": [],
        "regression": True,
    }
    script = peer_command("torch", "lightgbm_folds.py")
    options = [{"n_estimators": TREES, "learning_rate": rate} for rate in TREE_RATES]
    runs = [run_json([*script, json.dumps(task | {"options": each})]) for each in options]
    return {"score": min(each["folds"][0][RMSE] for each in runs), "version": runs[0]["version"]}


def measure_ensemble(bench: Bench) -> Json:
    training, test = housing(bench)
    arguments: Command = [training, "--target", HOUSING_TARGET, "--test", test]
    scores = {"default": bench.train(arguments)["metrics"]["test"][HOUSING_TARGET][RMSE]}
    summary = run_json(bench.tune_command([*arguments, "--time-limit", f"{HOUSING_SECONDS}s", "--ensemble"]))
    for folder in ("best", "ensemble"):
        scored = run_json([bench.etude, "evaluate", bench.study / folder, test, "--json"])
        scores[folder] = scored["metrics"]["full"][HOUSING_TARGET][RMSE]
    trees = boosted_trees(training, test)
    return {
        "scores": scores | {"trees": trees["score"]},
        "seconds": summary["wall_seconds"],
        "members": len(summary["ensemble"]["members"]),
        "trials": len(bench.trials()),
        "versions": [trees["version"]],
    }


def render_ensemble(results: Json) -> list[Block]:
    scores, subject = results["scores"], "Housing RMSE after five minutes of `tune --ensemble`"
    trees = f"LightGBM with {TREES:,} trees"
    lead = at_most(f"The same over that of {trees}", scores["ensemble"] / scores["trees"], 1, "{:.3f}")
    rows: list[Row] = [
        ["The default model", f"{scores['default']:,.0f}"],
        ["The best trial", f"{scores['best']:,.0f}"],
        ["The ensemble", at_most(subject, scores["ensemble"], HOUSING_RMSE, "{:,.0f}")],
        [trees, f"{scores['trees']:,.0f}", lead],
    ]
    account = "{trials} trials in {seconds:.0f} s; the ensemble has {members} members.".format_map(results)
    return [Table(["Housing", "Test RMSE", "The ensemble's over it"], rows), account]


PARTS = {
    "regret": Part(measure_regret, render_regret, Needs.LITTLE),
    "ensemble": Part(measure_ensemble, render_ensemble),
}
