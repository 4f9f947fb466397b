"""How well `etude compare` tells change from noise."""

import json
import subprocess
from pathlib import Path

from commands import Command, Json, run, say, with_variables
from harness import THREADS, Bench, Needs, Part, settings
from models import MEDIUM, SMALL, WIDE, mlp_task
from page import Block, Table, all_of
from workloads import fashion_cnn

LIMIT = 10  # per cent, for --fail-above
CHANGED_LAYER = "combiner.fc.1"

# Of a model: the kind of change, with its arguments and its variables.
CHANGES: dict[str, dict[str, tuple[Command, Json]]] = {
    SMALL.name: {
        "larger": (settings("combiner.fc_layers.1.output_size=166"), {}),
        "general": ([], {"ETUDE_ISA": "portable"}),
    },
    WIDE.name: {"slower": ([], {"SLOW_PRODUCT": 30})},
}


def profile(bench: Bench, name: str, arguments: Command, **variables: object) -> Path:
    command: Command = [bench.build / "altered", "profile", *arguments, "-o", bench.work / name]
    run([*with_variables(**variables), *command, "--threads", str(THREADS)])
    return bench.work / name


def compare(bench: Bench, before: Path, after: Path) -> Json:
    """The gate's first row, and whether it fails."""
    command: Command = [bench.etude, "compare", before, after, "--fail-above", str(LIMIT), "--json"]
    done = subprocess.run(command, capture_output=True)
    found = json.loads(done.stdout)
    rows = [row for key in ("ops", "phases", "memory") for row in found[key]]
    return {"first": rows[0] if rows else {}, "fails": done.returncode == 1, "machine": found["machine"]}


def measure(bench: Bench) -> Json:
    """Each plain profile is compared with the one before it, and with the changed ones after it."""
    tasks = {model.name: mlp_task(bench, model, 1) for model in (SMALL, MEDIUM, WIDE)} | {
        "cnn": fashion_cnn()
    }
    pairs: dict[str, list[Json]] = {kind: [] for kind in ("identical", "slower", "larger", "general")}
    for name, task in tasks.items():
        say(f"  {name}")
        latest = profile(bench, "first", task)
        for number in range(bench.rounds):
            before, latest = latest, profile(bench, f"plain-{number}", task)
            pairs["identical"].append(compare(bench, before, latest))
            for kind, (arguments, variables) in CHANGES.get(name, {}).items():
                pairs[kind].append(
                    compare(bench, latest, profile(bench, kind, task + arguments, **variables))
                )
    return pairs


def render(pairs: Json) -> list[Block]:
    def names(pair: Json, **expected: str) -> bool:
        return bool(pair["fails"]) and (expected | {"layer": CHANGED_LAYER}).items() <= pair["first"].items()

    outcomes = {
        "passes identical profiles": [not pair["fails"] for pair in pairs["identical"]],
        "fails on a product made 30% slower, and names it first": [
            names(pair, op="dense", unit="seconds") for pair in pairs["slower"]
        ],
        "fails on a layer made 30% wider, and names it first": [names(pair) for pair in pairs["larger"]],
        "fails when all kernels are slower": [pair["fails"] for pair in pairs["general"]],
    }
    rows = ((what, all_of(f"`compare` {what}", each)) for what, each in outcomes.items())
    return [Table([f"`compare --fail-above {LIMIT}`", "Pairs"], rows)]


PARTS = {"compare": Part(measure, render, Needs.QUIET)}
