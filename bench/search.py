"""How well the search searches: TPE's regret beside Optuna's, and five minutes on the housing data."""

import json
import math
import time
from statistics import mean, median

from accuracy import RMSE, hold_out, read_lines
from harness import Bench, Command, Json, dataset, peer_command, run, run_json, say
from page import circumstances, table, verdict

SEEDS = 30
TRIALS = 100
HELD_OUT = "Styblinski-Tang-4"  # has no target; TPE's constants were chosen on the others
HOUSING_SECONDS = 300
HOUSING_TARGET = 45_000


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


def tune(bench: Bench, arguments: Command) -> Json:
    common: Command = ["-o", bench.work / "study", "--overwrite", "--json", "--quiet"]
    return run_json([bench.etude, "tune", *common, *arguments], {"ETUDE_CACHE": str(bench.work / "cache")})


def regret(bench: Bench, problem: Json, seed: int) -> float:
    space = bench.write("space.yaml", json.dumps({"hyperopt": {"parameters": problem["parameters"]}}))
    values = [f"-v{name}={{{name}}}" for name in problem["parameters"]]
    program = f'BEGIN {{ printf "loss=%.12g\\n", {problem["formula"]} }}'
    tune(bench, ["-c", space, "--seed", str(seed), "--trials", str(TRIALS), "--", "awk", *values, program])
    return float(json.loads(run([bench.etude, "trials", bench.work / "study", "--json"]))[0]["score"])


def measure_regret(bench: Bench) -> Json:
    say("  Etude")
    ours = {
        name: [regret(bench, problem, seed) for seed in range(SEEDS)] for name, problem in PROBLEMS.items()
    }
    say("  Optuna")
    task = {"problems": PROBLEMS, "seeds": SEEDS, "trials": TRIALS}
    theirs = run_json([*peer_command("torch", "optuna_regret.py"), json.dumps(task)])
    return {
        "etude": ours,
        "optuna": theirs["regrets"],
        "circumstances": circumstances(bench, [theirs["version"]]),
    }


def render_regret(results: Json) -> str:
    def row(name: str) -> list[str]:
        ours, set_ups = results["etude"][name], results["optuna"][name]
        figures = [median(ours), min(map(median, set_ups)), mean(ours), min(map(mean, set_ups))]
        met = figures[0] <= figures[1] and figures[2] <= figures[3]
        return [
            name,
            *(f"{figure:.4f}" for figure in figures),
            "" if name == HELD_OUT else verdict("no worse", met),
        ]

    header = ["Function", "Median, Etude", "Median, Optuna", "Mean, Etude", "Mean, Optuna", "Target"]
    return f"{results['circumstances']}\n\n{table(header, map(row, results['etude']))}"


def measure_ensemble(bench: Bench) -> Json:
    source, target = dataset("california_housing/housing.csv"), "median_house_value"
    training, test = hold_out(bench, "housing", source, range(0, len(read_lines(source)[1]), 5))
    arguments: Command = [training, "--target", target, "--test", test]
    scores = {"The default model": bench.train(arguments)["metrics"]["test"][target][RMSE]}
    start = time.perf_counter()
    summary = tune(bench, [*arguments, "--time-limit", f"{HOUSING_SECONDS}s", "--ensemble"])
    seconds = time.perf_counter() - start
    for name, folder in (("The best trial", "best"), ("The ensemble", "ensemble")):
        metrics = run_json([bench.etude, "evaluate", bench.work / "study" / folder, test, "--json"])[
            "metrics"
        ]
        scores[name] = metrics["full"][target][RMSE]
    return {
        "scores": scores,
        "seconds": seconds,
        "members": len(summary["ensemble"]["members"]),
        "trials": len(json.loads(run([bench.etude, "trials", bench.work / "study", "--json"]))),
        "circumstances": circumstances(bench, []),
    }


def render_ensemble(results: Json) -> str:
    rows = [[name, f"{score:,.0f}", ""] for name, score in results["scores"].items()]
    rows[-1][-1] = verdict(f"under {HOUSING_TARGET:,}", results["scores"]["The ensemble"] < HOUSING_TARGET)
    account = "{trials} trials in {seconds:.0f} s; the ensemble has {members} members.".format_map(results)
    return f"{results['circumstances']} {account}\n\n{table(['Housing', 'Test RMSE', 'Target'], rows)}"


PARTS = {"regret": (measure_regret, render_regret), "ensemble": (measure_ensemble, render_ensemble)}
