"""The long forms of two tests: runs killed at random, and every write and allocation failed in turn."""

import sys
from concurrent.futures import ThreadPoolExecutor

from commands import BenchError, Command, Json, run_json, with_variables
from harness import ROOT, THREADS, Bench, Needs, Part
from page import Block, Goal, Row, Table, at_least

KILLS = ((200, 5), (50, 1))  # runs, and steps_per_checkpoint
IMAGE_STRIDE = 31  # between the allocations that are failed in the run on images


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


def measure_faults(bench: Bench) -> Json:
    """Each core takes its share of the calls. A fault that does harm fails the program, and so the part."""
    program = bench.build / "sanitize/faults"
    if not program.exists():
        raise BenchError(f"{program} is missing: run `make bench PARTS=faults`")
    tallies = {}
    for run, stride in (("table", 1), ("images", IMAGE_STRIDE)):
        commands: list[Command] = [
            [program, run, *map(str, (THREADS, THREADS * stride, 1 + n))] for n in range(THREADS)
        ]
        with ThreadPoolExecutor(THREADS) as pool:
            shares = list(pool.map(run_json, commands))
        for kind in ("write", "allocation"):
            sums = {key: sum(share[kind][key] for share in shares) for key in ("tried", "trials", "errors")}
            tallies[f"{run.capitalize()}: {kind}s"] = {"calls": shares[0][kind]["calls"], **sums}
    return {"tallies": tallies}


def render_faults(results: Json) -> list[Block]:
    def row(name: str, tally: Json) -> Row:
        calls, tried = tally["calls"], tally["tried"]
        goal = Goal(
            "A table run's writes and allocations, failed in turn and survived",
            f"{tried:,} of {calls:,}",
            "all",
            tried == calls,
        )
        outcomes = (f"{count:,}" for count in (tally["errors"], tally["trials"] - tally["errors"]))
        return [name, goal if name.startswith("Table") else goal.figure, *outcomes]

    header = [
        "Failed in turn",
        "Calls",
        "Trials that gave a clear error, then resumed",
        "Trials that did no harm",
    ]
    return [Table(header, (row(*item) for item in results["tallies"].items()))]


PARTS = {
    "kills": Part(measure_kills, render_kills, Needs.LITTLE),
    "faults": Part(measure_faults, render_faults, Needs.LITTLE),
}
