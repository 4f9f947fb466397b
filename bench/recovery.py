"""The long forms of two tests: runs killed at random, and every write and allocation failed in turn."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from commands import BenchError, Command, Json, failure, run_json, say, with_variables
from harness import ROOT, THREADS, Bench, Needs, Part
from page import Block, Goal, Row, Table, at_least, at_most

KILLS = ((200, 5), (50, 1))  # runs, and steps_per_checkpoint
# The works of tests/faults, and of how many writes and allocations one is failed.
SWEEPS = {"table": (1, 1), "images": (1, 31), "download": (1, 1), "pretrained": (7, 401)}


def measure_kills(bench: Bench) -> Json:
    """A run that ends differently fails the script, and so the part."""
    script: Command = [*with_variables(ETUDE_BINARY=bench.etude), sys.executable, ROOT / "tests/cli/kills.py"]
    return {"tallies": {cadence: run_json([*script, str(runs), str(cadence)]) for runs, cadence in KILLS}}


def render_kills(results: Json) -> list[Block]:
    tallies = results["tallies"]
    keys = ("kills", "mid_epoch", "runs")
    rows: list[Row] = [[cadence, *(str(tally[key]) for key in keys)] for cadence, tally in tallies.items()]
    kills, mid_epoch, runs = (sum(tally[key] for tally in tallies.values()) for key in keys)
    goal = at_least("Runs killed at random, all of which end as the unbroken one", runs, 200, "{}")
    header = [
        "`steps_per_checkpoint`",
        "Kills",
        "Last resumed mid-epoch",
        "Runs, all ending as the unbroken one",
    ]
    return [Table(header, [*rows, ("Together", str(kills), str(mid_epoch), goal)])]


def sweep(command: Command) -> Json:
    """A fault that does harm is told of and counted, so that the other sweeps still run."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not done.stdout:
        raise failure(command, done.returncode, done.stderr)
    if done.returncode != 0:
        say(str(failure(command, done.returncode, done.stderr)))
    tallies: Json = json.loads(done.stdout)
    return tallies


def measure_faults(bench: Bench) -> Json:
    """Each core takes its share of the calls."""
    program = bench.build / "sanitize/faults"
    if not program.exists():
        raise BenchError(f"{program} is missing: run `make bench PARTS=faults`")
    tallies = {}
    for run, strides in SWEEPS.items():
        steps = [str(THREADS * stride) for stride in strides]
        commands: list[Command] = [[program, run, *steps, str(1 + n)] for n in range(THREADS)]
        with ThreadPoolExecutor(THREADS) as pool:
            shares = list(pool.map(sweep, commands))
        for kind in ("write", "allocation"):
            sums = {key: sum(share[kind][key] for share in shares) for key in shares[0][kind]}
            calls = min(share[kind]["calls"] for share in shares)
            tallies[f"{run.capitalize()}: {kind}s"] = sums | {"calls": calls}
    return {"tallies": tallies}


def render_faults(results: Json) -> list[Block]:
    def row(name: str, tally: Json) -> Row:
        calls, tried, harmful = tally["calls"], tally["tried"], tally["failures"]
        subject = "A table run's writes and allocations, failed in turn"
        whole = Goal(subject, f"{tried:,} of {calls:,}", "all", tried >= calls)
        outcomes = (f"{count:,}" for count in (tally["trials"], tally["errors"]))
        harm = at_most("Failed writes and allocations that did harm, in each sweep", harmful, 0, "{}")
        return [name, whole if name.startswith("Table") else whole.figure, *outcomes, harm]

    header = ["Failed in turn", "Calls", "Trials", "Gave an error", "Did harm"]
    return [Table(header, (row(*item) for item in results["tallies"].items()))]


PARTS = {
    "kills": Part(measure_kills, render_kills, Needs.LITTLE),
    "faults": Part(measure_faults, render_faults, Needs.LITTLE),
}
