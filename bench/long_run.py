"""Whether a run is as fast and as small after half an hour as in its first minute."""

import itertools
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from commands import BenchError, Command, Json, alternate, private_bytes, watched
from harness import MIB, Bench, Needs, Part
from models import WIDE, mlp_task
from page import Block, Row, Table, at_most

MINUTE = 60.0
MINUTES = 30
TURNS = 12  # into which a minute is cut
STEADY = 0.05  # how far the last minute may be above the first


class Run:
    """Of one thread, which wastes nothing in waiting for another while the machine is shared."""

    def __init__(self, stack: ExitStack, bench: Bench, arguments: Command) -> None:
        core = str(max(os.sched_getaffinity(0)))
        command = ["nice", "-n", "2", "taskset", "-c", core, *bench.train_command(arguments, threads=1)]
        self.history = bench.run_folder / "metrics.jsonl"
        self.looks: Iterator[int] = stack.enter_context(watched(command, 0.002))
        self.pid = next(self.looks)

    def epochs(self) -> int:
        return self.history.read_bytes().count(b"\n") if self.history.exists() else 0

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)

    def take_turn(self) -> Json:
        """The times of the epochs that lie wholly within it, and its most private memory."""
        os.kill(self.pid, signal.SIGCONT)
        end = time.perf_counter() + MINUTE / TURNS
        ends: dict[int, float] = {}  # when each number of epochs was first seen
        most = 0
        for pid in self.looks:
            ends.setdefault(self.epochs(), time.perf_counter())
            most = max(most, private_bytes(pid))
            if time.perf_counter() >= end:
                self.stop()
                pairs = itertools.pairwise(list(ends.items())[1:])
                epochs = [(later - earlier) / (b - a) for (a, earlier), (b, later) in pairs]
                return {"epochs": epochs, "private_bytes": most}
        raise BenchError("the long run ended early")


def minute_of(turns: list[Json]) -> Json:
    return {
        "epoch": median(seconds for turn in turns for seconds in turn["epochs"]),
        "private_bytes": max(turn["private_bytes"] for turn in turns),
    }


def measure(bench: Bench) -> Json:
    """The machine drifts by more than the target in half an hour, so the first minute is a new twin's. The
    time limit only ends a run that the benchmark has left running."""
    arguments: Command = [*mlp_task(bench, WIDE, 10**6), "--time-limit", f"{4 * MINUTES * MINUTE:.0f}s"]
    with ExitStack() as stack:
        start = time.perf_counter()
        aged = Run(stack, bench, arguments)
        bench.meanwhile()
        os.sync()
        time.sleep(max(0, start + (MINUTES - 1) * MINUTE - time.perf_counter()))
        aged.stop()
        minutes = (time.perf_counter() - start) / MINUTE + 1
        twin = Run(stack, replace(bench, work=bench.work / "twin"), arguments)
        turns = alternate({"first": twin.take_turn, "last": aged.take_turn}, TURNS)
        figures = {name: minute_of(taken) for name, taken in turns.items()}
        return figures | {"steps": aged.epochs() * WIDE.batches, "minutes": minutes}


def render(results: Json) -> list[Block]:
    def row(what: str, unit_name: str, key: str, unit: float) -> Row:
        first, last = results["first"][key], results["last"][key]
        growth = at_most(
            f"Growth of {what} in a run of {MINUTES} minutes", last / first - 1, STEADY, "{:+.1%}"
        )
        return [f"{what.capitalize()} ({unit_name})", f"{first / unit:,.1f}", f"{last / unit:,.1f}", growth]

    title = f"{results['steps']:,} steps in {results['minutes']:.0f} minutes"
    rows = [row("an epoch's time", "ms", "epoch", 1e-3), row("private memory", "MiB", "private_bytes", MIB)]
    return [Table([title, "First minute", "Last minute", "Growth"], rows)]


PARTS = {"long-run": Part(measure, render, Needs.END)}
