"""Whether a run is as fast and as small after half an hour as in its first minute."""

import itertools
import os
import time
from collections.abc import Iterator
from statistics import median

from commands import BenchError, Command, Json, private_bytes, watched
from harness import MIB, Bench, Needs, Part
from models import WIDE, mlp_task
from page import Block, Row, Table, at_most

MINUTE = 60.0
MINUTES = 30
STEADY = 0.05  # how far the last minute may be above the first


def watch_minute(bench: Bench, looks: Iterator[int]) -> Json:
    history, end = bench.run_folder / "metrics.jsonl", time.perf_counter() + MINUTE
    ends: dict[int, float] = {}  # when each number of epochs was first seen
    most = 0
    for pid in looks:
        ends.setdefault(history.read_bytes().count(b"\n") if history.exists() else 0, time.perf_counter())
        most = max(most, private_bytes(pid))
        if time.perf_counter() >= end:
            pairs = itertools.pairwise(list(ends.items())[1:])
            epoch = median((later - earlier) / (b - a) for (a, earlier), (b, later) in pairs)
            return {"epoch": epoch, "private_bytes": most, "steps": max(ends) * WIDE.batches}
    raise BenchError("the long run ended early")


def measure(bench: Bench) -> Json:
    """One thread wastes nothing in waiting for another while the machine is shared. The time limit only ends
    a run that the benchmark has left behind."""
    arguments: Command = [*mlp_task(bench, WIDE, 10**6), "--time-limit", f"{4 * MINUTES * MINUTE:.0f}s"]
    with watched(["nice", "-n", "2", *bench.train_command(arguments, threads=1)], 0.01) as looks:
        start = time.perf_counter()
        first = watch_minute(bench, looks)
        bench.meanwhile()
        os.sync()
        time.sleep(max(0, start + (MINUTES - 1) * MINUTE - time.perf_counter()))
        last = watch_minute(bench, looks)
    return {"first": first, "last": last, "minutes": (time.perf_counter() - start) / MINUTE}


def render(results: Json) -> list[Block]:
    def row(what: str, unit_name: str, key: str, unit: float) -> Row:
        first, last = results["first"][key], results["last"][key]
        growth = at_most(
            f"Growth of {what} in a run of {MINUTES} minutes", last / first - 1, STEADY, "{:+.1%}"
        )
        return [f"{what.capitalize()} ({unit_name})", f"{first / unit:,.1f}", f"{last / unit:,.1f}", growth]

    title = f"{results['last']['steps']:,} steps in {results['minutes']:.0f} minutes"
    rows = [row("an epoch's time", "ms", "epoch", 1e-3), row("private memory", "MiB", "private_bytes", MIB)]
    return [Table([title, "First minute", "Last minute", "Growth"], rows)]


PARTS = {"long-run": Part(measure, render, Needs.ENDS)}
