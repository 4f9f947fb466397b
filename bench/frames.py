"""A data frame of 1 GB, tuned on two workers: how long it takes to store, and how many copies there are."""

import json
import re
import sys
from pathlib import Path

from commands import Json, children, private_bytes, process_file, watched
from harness import THREADS, Bench, Part
from page import Block, Goal, Row, Table

FRAME_BYTES = 1_000_000_000
TRIALS = 4

TUNE = """
import json, sys, time
import numpy as np, pandas as pd
import etude

size, trials, jobs, folder = *map(int, sys.argv[1:4]), sys.argv[4]
values = np.random.default_rng(0).random((50, size // 400))
values[-1] = values[0] + values[1] * values[2]
frame = pd.DataFrame(values.T, columns=[*(f"x{i}" for i in range(49)), "y"], copy=False)
rate = {"space": "loguniform", "lower": 0.001, "upper": 0.01}
config = {
    "combiner": {"type": "concat", "num_fc_layers": 1, "output_size": 32},
    "trainer": {"epochs": 1, "batch_size": 1024},
    "hyperopt": {"parameters": {"trainer.learning_rate": rate}, "executor": {"scheduler": {"type": "fifo"}}},
}
start = time.perf_counter()
data = etude.Dataset(frame)
stored = time.perf_counter()
del frame, values
etude.tune(data, "y", config, output=folder, trials=trials, jobs=jobs, quiet=True)
print(json.dumps({"store_seconds": stored - start, "tune_seconds": time.perf_counter() - stored}))
"""


def look_at_workers(parent: int, cache: Path, workers: dict[int, Json]) -> None:
    """Keeps each child's largest memory of its own, and the stores that it maps."""
    for pid in children(parent):
        if "worker" in process_file(pid, "cmdline").split("\0"):
            seen = workers.setdefault(pid, {"own_bytes": 0, "files": set()})
            seen["own_bytes"] = max(seen["own_bytes"], private_bytes(pid))
            seen["files"] |= set(
                re.findall(rf"{re.escape(str(cache))}/\w+\.table", process_file(pid, "maps"))
            )


def measure(bench: Bench) -> Json:
    command = [
        *bench.package,
        sys.executable,
        "-c",
        TUNE,
        *map(str, (FRAME_BYTES, TRIALS, THREADS, bench.study)),
    ]
    workers: dict[int, Json] = {}
    with watched(command, 0.05, bench.work / "seconds.json") as looks:
        for pid in looks:
            look_at_workers(pid, bench.cache, workers)
    return {
        **json.loads((bench.work / "seconds.json").read_text()),
        "stores": [path.stat().st_size for path in bench.cache.glob("*.table")],
        "workers": len(workers),
        "mapped": len({file for worker in workers.values() for file in worker["files"]}),
        "own_bytes": max(worker["own_bytes"] for worker in workers.values()),
        "versions": [f"Python {sys.version.split()[0]}"],
    }


def render(results: Json) -> list[Block]:
    frame = f"frame of {FRAME_BYTES / 1e6:,.0f} MB"
    is_one = len(results["stores"]) == results["mapped"] == 1 and results["own_bytes"] < FRAME_BYTES / 4
    copies = Goal(
        f"Prepared copies of a {frame}, tuned on two workers", str(results["mapped"]), "one", is_one
    )
    rows: list[Row] = [
        ["Storing it (s)", f"{results['store_seconds']:.1f}"],
        [
            f"{TRIALS} trials of one epoch on {results['workers']} workers (s)",
            f"{results['tune_seconds']:.1f}",
        ],
        ["Prepared data (MB)", f"{sum(results['stores']) / 1e6:,.0f}"],
        ["Most memory of a worker's own (MB)", f"{results['own_bytes'] / 1e6:,.0f}"],
        ["Prepared copies that the workers map", copies],
    ]
    return [Table([f"A pandas {frame}", "Measured"], rows)]


PARTS = {"frames": Part(measure, render)}
