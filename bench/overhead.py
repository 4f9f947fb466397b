"""What the default logs, progress and checkpoints cost a run of the small model."""

import contextlib
import json
import os
import pty
import subprocess
from collections.abc import Callable
from functools import partial
from statistics import median

from commands import Command, Json, alternate, failure, with_variables
from harness import Bench, Part, settings, step_seconds
from models import SMALL, mlp_task
from page import Block, Row, Table, at_most

SECONDS_PER_RUN = 3
TARGET = 0.03
PHASES = ("logging", "checkpoints")
STREAMS = {"A bar on a terminal": pty.openpty, "Lines in a log": os.pipe}


def train_showing_progress(
    bench: Bench, arguments: Command, open_stream: Callable[[], tuple[int, int]]
) -> Json:
    screen, stream = open_stream()
    command = with_variables(TERM="xterm") + [
        word for word in bench.train_command(arguments) if word != "--quiet"
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stream) as process:
        os.close(stream)
        shown = b""
        with contextlib.suppress(OSError):  # a terminal's end of file
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        result = process.communicate()[0]
    if process.returncode != 0:
        raise failure(command, process.returncode, shown.decode())
    seconds: Json = json.loads(result)["seconds"]
    return seconds


def measure(bench: Bench) -> Json:
    arguments = mlp_task(bench, SMALL, 5)
    epochs = max(1, round(SECONDS_PER_RUN / (step_seconds(bench.train(arguments)) * SMALL.batches)))
    arguments += settings(f"trainer.epochs={epochs}")
    ways = {name: partial(train_showing_progress, bench, arguments, way) for name, way in STREAMS.items()}
    return {"runs": alternate(ways, bench.rounds)}


def row(name: str, runs: list[Json]) -> Row:
    def share(*phases: str) -> float:
        return float(median(sum(run[phase] for phase in phases) / run["total"] for run in runs))

    subject = "Logs, progress and checkpoints on the small MLP: a terminal, a log"
    return [
        name,
        *(f"{share(phase):.2%}" for phase in PHASES),
        at_most(subject, share(*PHASES), TARGET, "{:.2%}"),
    ]


def render(results: Json) -> list[Block]:
    header = ["Progress as", "Logs and progress", "Checkpoints", "Together"]
    return [Table(header, (row(*item) for item in results["runs"].items()))]


PARTS = {"overhead": Part(measure, render)}
