"""How true and how cheap the ledger is."""

import ctypes
import json
import time
from statistics import median

import numpy as np

from commands import Command, Json, run, run_json, say, with_variables
from harness import ROOT, Bench, Part, settings, step_seconds
from models import MEDIUM, SMALL, WIDE, mlp_task
from page import Block, Goal, Row, Table, at_most
from pictures import write_png
from workloads import fashion_cnn

CLEAN_RUNS_PER_ROUND = 20
SMALL_EPOCHS = 200
DELAY = 0.02  # seconds
DELAYS = 100
EVENT_STEP = 4


def preloaded(bench: Bench) -> Json:
    library = bench.work / "delays.so"
    if not library.exists():
        run(
            [
                "cc",
                "-O2",
                "-D_GNU_SOURCE",
                "-shared",
                "-fPIC",
                ROOT / "tests/cli/delays.c",
                "-o",
                library,
                "-ldl",
            ]
        )
    return {"LD_PRELOAD": library}


def ledger_cost(bench: Bench, arguments: Command, **variables: object) -> float:
    """Every reading of the clock, the logging phase, and what timing ops added to their steps."""
    clock = bench.work / "clock.txt"
    environment = with_variables(CLOCK_COST=clock, **preloaded(bench), **variables)
    summary = run_json([*environment, bench.build / "altered", *bench.train_command(arguments)[1:]])
    profile, seconds = bench.profile(), summary["seconds"]
    timing = max(0, profile["step"]["total"]["seconds"] - step_seconds(summary)) * profile["sampled_steps"]
    return float((float(clock.read_text()) + seconds["logging"] + timing) / seconds["total"])


def train_delayed(bench: Bench, arguments: Command, path: str) -> Json:
    return bench.train(arguments, **preloaded(bench), SLOW_PATH=path, SLOW_MILLISECONDS=round(DELAY * 1000))


def slow_input(bench: Bench) -> Json:
    images = np.random.default_rng(0).integers(0, 256, (DELAYS, 8, 8), dtype=np.uint8)
    for number, pixels in enumerate(images):
        write_png(bench.work / f"pictures/c{number % 2}/{number}.png", pixels)
    arguments: Command = [bench.work / "pictures", "--target", "label"]
    arguments += settings("trainer.epochs=3", "trainer.batch_size=4", "image.preprocessing.in_memory=false")
    return train_delayed(bench, arguments, ".png")


def slow_disk(bench: Bench, small: Command) -> Json:
    arguments = small + settings(f"trainer.train_steps={10 * DELAYS}", "trainer.steps_per_checkpoint=10")
    return train_delayed(bench, arguments, "latest.ckpt")


def slow_callback(bench: Bench, small: Command) -> Json:
    library = ctypes.CDLL(str(bench.build / "libetude.so"))
    library.etude_context_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.etude_context_new())
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_char_p)

    def sleep(*_: object) -> int:
        time.sleep(DELAY)
        return 0

    callback = signature(sleep)
    library.etude_add_callback(context, b"sleeper", EVENT_STEP, callback, None)
    config = small[small.index("-c") + 1]
    options = {"data": str(small[0]), "config": str(config), "set": [f"trainer.train_steps={DELAYS}"]}
    library.etude_train(
        context, json.dumps(options | {"output": str(bench.run_folder), "overwrite": True}).encode()
    )
    library.etude_context_free(context)
    summary: Json = json.loads((bench.run_folder / "summary.json").read_text())
    return summary


def measure(bench: Bench) -> Json:
    small = mlp_task(bench, SMALL, SMALL_EPOCHS)
    runs = [bench.train(small) for _ in range(bench.rounds)]
    cost = median(ledger_cost(bench, small, NO_TENSORBOARD=1) for _ in range(bench.rounds))
    with_logs = median(ledger_cost(bench, small) for _ in range(bench.rounds))
    planted = {
        "input": slow_input(bench),
        "callbacks": slow_callback(bench, small),
        "checkpoints": slow_disk(bench, small),
    }
    say("  clean runs")
    clean = [
        small + settings(f"trainer.epochs={SMALL_EPOCHS // 2}"),
        mlp_task(bench, MEDIUM, 10),
        mlp_task(bench, WIDE, 3),
    ]
    clean.append(fashion_cnn() + settings("trainer.epochs=1"))
    count = CLEAN_RUNS_PER_ROUND * bench.rounds
    warnings = [bench.train(clean[number % len(clean)])["warnings"] for number in range(count)]
    return {
        "unaccounted": max(1 - summary["seconds"]["total"] / summary["wall_seconds"] for summary in runs),
        "cost": cost,
        "with_logs": with_logs,
        "planted": {
            phase: {key: summary[key] for key in ("seconds", "warnings")}
            for phase, summary in planted.items()
        },
        "clean_runs": count,
        "false_warnings": [warning for each in warnings for warning in each],
    }


def planted_row(phase: str, summary: Json) -> Row:
    warned = [warning["phase"] for warning in summary["warnings"]]
    figure = f"{summary['seconds'][phase]:.1f} s, warns of {', '.join(warned) or 'nothing'}"
    goal = Goal(
        "Delays planted in input, a callback and the disk", figure, "charged there", warned == [phase]
    )
    return [f"A delay planted in {phase}", goal]


def render(results: Json) -> list[Block]:
    goals = [
        at_most(f"Warnings in {results['clean_runs']} clean runs", len(results["false_warnings"]), 0, "{}"),
        at_most("Of a process's wall time, in no phase", results["unaccounted"], 0.02, "{:.2%}"),
        at_most("The ledger's cost on the small MLP", results["cost"], 0.01, "{:.2%}"),
    ]
    rows: list[Row] = [[goal.subject, goal] for goal in goals]
    rows.append(["The same with TensorBoard's logs", f"{results['with_logs']:.2%}"])
    return [
        Table(["What", "Measured"], [*rows, *(planted_row(*item) for item in results["planted"].items())])
    ]


PARTS = {"ledger": Part(measure, render)}
