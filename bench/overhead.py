"""What the default logs, progress and checkpoints cost a run of the small model."""

import contextlib
import json
import os
import pty
import subprocess
from statistics import median

import steps
from harness import Bench, BenchError, Command, Json, say
from models import SMALL, vector_input
from page import circumstances, table, verdict

SECONDS_PER_RUN = 3
TARGET = 0.03
PHASES = ("logging", "checkpoints")
STREAMS = {"A bar on a terminal": pty.openpty, "Lines in a log": os.pipe}


def train_showing_progress(bench: Bench, arguments: Command, ends: tuple[int, int]) -> Json:
    screen, stream = ends
    command = [word for word in bench.train_command(arguments) if word != "--quiet"]
    environment = os.environ | {"ETUDE_CACHE": str(bench.work / "cache"), "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stream, env=environment) as process:
        os.close(stream)
        shown = b""
        with contextlib.suppress(OSError):  # a terminal's end of file
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        result = process.communicate()[0]
    if process.returncode != 0:
        raise BenchError(f"etude ended with status {process.returncode}:\n{shown.decode()}")
    seconds: Json = json.loads(result)["seconds"]
    return seconds


def measure(bench: Bench) -> Json:
    data = steps.generate(bench, SMALL)
    step = steps.step_seconds(steps.train(bench, SMALL, data, mixed=False, epochs=5))
    config = SMALL.config([vector_input("x")], "y", max(1, round(SECONDS_PER_RUN / (step * SMALL.batches))))
    arguments: Command = [data.training, "--validation", data.validation]
    arguments += ["-c", bench.write("overhead.yaml", json.dumps(config))]
    runs: dict[str, list[Json]] = {name: [] for name in STREAMS}
    for number in range(bench.rounds):
        say(f"  round {number + 1} of {bench.rounds}")
        for name, open_stream in STREAMS.items():
            runs[name].append(train_showing_progress(bench, arguments, open_stream()))
    return {"runs": runs, "circumstances": circumstances(bench, [])}


def row(name: str, runs: list[Json]) -> list[str]:
    def share(*phases: str) -> float:
        return float(median(sum(run[phase] for phase in phases) / run["total"] for run in runs))

    figures = [f"{share(*phases):.2%}" for phases in (["logging"], ["checkpoints"], PHASES)]
    return [name, *figures, verdict(f"{TARGET:.0%}", share(*PHASES) < TARGET)]


def render(results: Json) -> str:
    header = ["Progress as", "Logs and progress", "Checkpoints", "Together", "Target"]
    return f"{results['circumstances']}\n\n{table(header, (row(*item) for item in results['runs'].items()))}"


PARTS = {"overhead": (measure, render)}
