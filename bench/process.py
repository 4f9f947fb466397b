"""Ten epochs of the small model on Adult as a whole process, from the CSV to a saved model."""

import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import THREADS, Bench, BenchError, Command, Json, dataset, peer_command, run, run_json, say
from models import SMALL
from page import circumstances, table, verdict

EPOCHS = 10
TARGET = "column_15"
NUMBER_COLUMNS = (1, 3, 5, 11, 12, 13)
TIME_TARGET = 10
MEMORY_TARGET = 5


def feature(column: int) -> Json:
    if column in NUMBER_COLUMNS:
        return {"name": f"column_{column}", "type": "number", "preprocessing": {"normalization": "zscore"}}
    return {"name": f"column_{column}", "type": "category", "encoder": {"type": "onehot"}}


def observe(bench: Bench, command: Command) -> Json:
    """The command's JSON, with its wall time and peak memory, from an empty cache."""
    # A child of this process would report this process's memory as its own peak; GNU time is small.
    gnu_time = shutil.which("time")
    if not gnu_time:
        raise BenchError("GNU time is missing: install the package `time`")
    usage = bench.work / "usage.txt"
    with tempfile.TemporaryDirectory(dir=bench.work) as cache:
        start = time.perf_counter()
        result = run_json([gnu_time, "--format=%M", "--output", usage, *command], {"ETUDE_CACHE": cache})
        seconds = time.perf_counter() - start
    return result | {"wall_seconds": seconds, "resident_bytes": 1024 * int(usage.read_text())}


def export_split(bench: Bench, data: Path) -> Path:
    """The rows of each split of the latest run, counted from 0."""
    rows = {}
    for split in ("training", "validation", "test"):
        command: Command = [bench.etude, "predict", bench.run_folder, data, "--split", split, "--quiet"]
        lines = run(command, {"ETUDE_CACHE": str(bench.work / "cache")}).splitlines()
        rows[split] = [int(line.partition(",")[0]) for line in lines[1:]]
    first = min(min(numbers) for numbers in rows.values())
    return bench.write(
        "split.json", json.dumps({split: [row - first for row in rows[split]] for split in rows})
    )


def measure(bench: Bench) -> Json:
    data = dataset("adult/adult.data")
    config = SMALL.config([feature(column) for column in range(1, 15)], TARGET, EPOCHS)
    config["trainer"]["evaluate_test_set"] = False  # the script scores them only at the end
    etude = bench.train_command([data, "-c", bench.write("adult.yaml", json.dumps(config))])
    observe(bench, etude)
    script = [
        *peer_command("torch", "torch_adult.py"),
        data,
        export_split(bench, data),
        bench.work / "adult.pt",
    ]
    commands = {"etude": etude} | {f"torch-{threads}": [*script, str(threads)] for threads in (1, THREADS)}
    version = observe(bench, commands["torch-1"])["version"]  # and its files are now in the page cache too

    runs: dict[str, list[Json]] = {name: [] for name in commands}
    for number in range(bench.rounds):
        say(f"  round {number + 1} of {bench.rounds}")
        for name, command in commands.items():
            runs[name].append(observe(bench, command))
    return {"runs": runs, "circumstances": circumstances(bench, [version])}


def render(results: Json) -> str:
    def middle(name: str, key: str) -> float:
        return float(median(observed[key] for observed in results["runs"][name]))

    def row(label: str, key: str, unit: float, digits: int, target: int) -> list[str]:
        ours, theirs = middle("etude", key), min(middle(f"torch-{threads}", key) for threads in (1, THREADS))
        figures = [f"{value / unit:.{digits}f}" for value in (ours, theirs)]
        return [label, *figures, f"{theirs / ours:.1f}", verdict(f"{target}", theirs / ours >= target)]

    etude, torch = results["runs"]["etude"][0], results["runs"]["torch-1"][0]
    rows = [
        row("Wall time (s)", "wall_seconds", 1, 2, TIME_TARGET),
        row("Peak resident memory (MiB)", "resident_bytes", 2**20, 0, MEMORY_TARGET),
        [
            "Test accuracy",
            f"{etude['metrics']['test'][TARGET]['accuracy']:.4f}",
            f"{torch['test']:.4f}",
            "",
            "",
        ],
        ["Parameters", f"{etude['parameters']:,}", f"{torch['parameters']:,}", "", ""],
    ]
    header = [
        f"Median of {len(results['runs']['etude'])} rounds",
        "Etude",
        "PyTorch script",
        "Ratio",
        "Target",
    ]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


PARTS = {"process": (measure, render)}
