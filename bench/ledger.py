"""How true and how cheap the ledger is, and how well `etude compare` tells change from noise."""

import ctypes
import json
import os
import struct
import subprocess
import time
import zlib
from pathlib import Path
from statistics import median

import numpy as np

import steps
from harness import ROOT, THREADS, Bench, Command, Json, fashion_mnist, run, run_json, say, settings
from models import MEDIUM, SMALL, WIDE, Mlp, vector_input
from page import circumstances, table, verdict

CLEAN_RUNS_PER_ROUND = 20
PAIRS_PER_ROUND = 4
LIMIT = 10  # per cent, for --fail-above
DELAY = 0.02  # seconds
DELAYS = 100
EVENT_STEP = 4


def preloaded(bench: Bench, **variables: object) -> dict[str, str]:
    library = bench.work / "delays.so"
    run(
        ["cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "tests/cli/delays.c", "-o", library, "-ldl"]
    )
    return {"LD_PRELOAD": str(library)} | {name: str(value) for name, value in variables.items()}


def task(bench: Bench, model: Mlp, epochs: int) -> Command:
    data = steps.generate(bench, model)
    config = json.dumps(model.config([vector_input("x")], "y", epochs))
    return [data.training, "--validation", data.validation, "-c", bench.write(f"{model.name}.yaml", config)]


def cnn_task() -> Command:
    return [fashion_mnist()[1], "--target", "label", "-c", ROOT / "examples/images/small_cnn.yaml"]


def ledger_cost(bench: Bench, arguments: Command, **variables: object) -> float:
    """Every reading of the clock, the logging phase, and what timing ops added to their steps."""
    clock = bench.work / "clock.txt"
    environment = preloaded(bench, CLOCK_COST=clock, ETUDE_CACHE=bench.work / "cache", **variables)
    summary = run_json([bench.build / "altered", *bench.train_command(arguments)[1:]], environment)
    profile = json.loads((bench.run_folder / "profile.json").read_text())
    timing = (
        max(0, profile["step"]["total"]["seconds"] - steps.step_seconds(summary)) * profile["sampled_steps"]
    )
    return float(
        (float(clock.read_text()) + summary["seconds"]["logging"] + timing) / summary["seconds"]["total"]
    )


def slow_input(bench: Bench) -> Json:
    random = np.random.default_rng(0)
    for number in range(DELAYS):
        path = bench.work / f"pictures/c{number % 2}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(random.integers(0, 256, (8, 8), dtype=np.uint8).tobytes()))
    arguments: Command = [bench.work / "pictures", "--target", "label"]
    arguments += settings("trainer.epochs=3", "trainer.batch_size=4", "image.preprocessing.in_memory=false")
    return bench.train(arguments, preloaded(bench, SLOW_PATH=".png", SLOW_MILLISECONDS=round(DELAY * 1000)))


def png(pixels: bytes) -> bytes:
    """Of 8 by 8 grey pixels."""

    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    rows = b"".join(b"\0" + pixels[at : at + 8] for at in range(0, 64, 8))
    header = b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(rows)) + chunk(b"IEND")


def slow_disk(bench: Bench, small: Command) -> Json:
    arguments = small + settings(f"trainer.train_steps={10 * DELAYS}", "trainer.steps_per_checkpoint=10")
    return bench.train(
        arguments, preloaded(bench, SLOW_PATH="latest.ckpt", SLOW_MILLISECONDS=round(DELAY * 1000))
    )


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
    options = {"data": str(small[0]), "config": str(small[-1]), "set": [f"trainer.train_steps={DELAYS}"]}
    os.environ["ETUDE_CACHE"] = str(bench.work / "cache")
    library.etude_train(
        context, json.dumps(options | {"output": str(bench.run_folder), "overwrite": True}).encode()
    )
    library.etude_context_free(context)
    summary: Json = json.loads((bench.run_folder / "summary.json").read_text())
    return summary


def measure_ledger(bench: Bench) -> Json:
    small = task(bench, SMALL, 200)
    runs = [bench.train(small) for _ in range(bench.rounds)]
    cost = median(ledger_cost(bench, small, NO_TENSORBOARD=1) for _ in range(bench.rounds))
    with_logs = median(ledger_cost(bench, small) for _ in range(bench.rounds))
    planted = {
        "input": slow_input(bench),
        "callbacks": slow_callback(bench, small),
        "checkpoints": slow_disk(bench, small),
    }
    say("  clean runs")
    clean = [small + settings("trainer.epochs=100"), task(bench, MEDIUM, 10), task(bench, WIDE, 3)]
    clean.append(cnn_task() + settings("trainer.epochs=1"))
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
        "circumstances": circumstances(bench, []),
    }


def render_ledger(results: Json) -> str:
    unaccounted, cost, false = results["unaccounted"], results["cost"], len(results["false_warnings"])
    rows = [
        ["Of the process's wall time, in no phase", f"{unaccounted:.2%}", verdict("2%", unaccounted < 0.02)],
        ["The ledger's cost on the small MLP", f"{cost:.2%}", verdict("1%", cost < 0.01)],
        ["The same with TensorBoard's logs", f"{results['with_logs']:.2%}", ""],
        [f"Warnings in {results['clean_runs']} clean runs", str(false), verdict("0", false == 0)],
    ]
    for phase, summary in results["planted"].items():
        warned = [warning["phase"] for warning in summary["warnings"]]
        charged = f"{summary['seconds'][phase]:.1f} s; warns of {', '.join(warned) or 'nothing'}"
        rows.append([f"A delay planted in {phase}", charged, verdict("Charged there", warned == [phase])])
    return f"{results['circumstances']}\n\n{table(['What', 'Measured', 'Target'], rows)}"


def profile(bench: Bench, name: str, arguments: Command, environment: dict[str, str] | None = None) -> Path:
    folder = bench.work / f"profile-{name}"
    cache = {"ETUDE_CACHE": str(bench.work / "cache")}
    run(
        [bench.build / "altered", "profile", *arguments, "-o", folder, "--threads", str(THREADS)],
        cache | (environment or {}),
    )
    return folder


def compare(bench: Bench, before: Path, after: Path) -> Json:
    """The first op's row, and whether the gate would fail."""
    found = run_json([bench.etude, "compare", before, after, "--json"])
    gated = [row for key in ("ops", "phases", "memory") for row in found[key]]
    fails = subprocess.run(
        [bench.etude, "compare", before, after, "--fail-above", str(LIMIT)], capture_output=True
    )
    return {"first": gated[0] if gated else {}, "fails": fails.returncode == 1}


def measure_compare(bench: Bench) -> Json:
    small, wide = task(bench, SMALL, 1), task(bench, WIDE, 1)
    tasks = [small, task(bench, MEDIUM, 1), wide, cnn_task()]
    identical = [
        compare(bench, *(profile(bench, side, tasks[number % len(tasks)]) for side in "ab"))
        for number in range(PAIRS_PER_ROUND * bench.rounds)
    ]
    changes = {
        "slower": (wide, wide, {"SLOW_PRODUCT": "30"}),
        "larger": (small, small + settings("combiner.fc_layers.1.output_size=166"), {}),
        "general": (small, small, {"ETUDE_ISA": "portable"}),
    }
    results: Json = {"identical": identical, "circumstances": circumstances(bench, [])}
    for name, (before, after, environment) in changes.items():
        say(f"  {name}")
        results[name] = [
            compare(bench, profile(bench, "a", before), profile(bench, "b", after, environment))
            for _ in range(bench.rounds)
        ]
    return results


def render_compare(results: Json) -> str:
    def row(name: str, outcomes: list[bool]) -> list[str]:
        return [name, f"{sum(outcomes)} of {len(outcomes)}", verdict("All", all(outcomes))]

    def names(pair: Json, **expected: str) -> bool:
        return bool(pair["fails"]) and expected.items() <= pair["first"].items()

    rows = [
        row("Identical profiles pass", [not pair["fails"] for pair in results["identical"]]),
        row(
            "A product made 30% slower is the first row, and fails",
            [names(pair, layer="combiner.fc.1", op="dense", unit="seconds") for pair in results["slower"]],
        ),
        row(
            "A layer made 30% wider is the first row, and fails",
            [names(pair, layer="combiner.fc.1") for pair in results["larger"]],
        ),
        row("All kernels made slower fail", [pair["fails"] for pair in results["general"]]),
    ]
    return f"{results['circumstances']}\n\n{table([f'With --fail-above {LIMIT}', 'Pairs', 'Target'], rows)}"


PARTS = {"ledger": (measure_ledger, render_ledger), "compare": (measure_compare, render_compare)}
