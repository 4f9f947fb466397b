"""A data frame of 1 GB, tuned on two workers: how long it takes to store, and how many copies there are."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import ROOT, THREADS, Bench, BenchError, Json
from page import circumstances, table, verdict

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


def look_at_workers(parent: int, cache: Path, workers: dict[str, Json]) -> None:
    """Keeps each child's largest memory of its own, and the stores that it maps."""
    for worker in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
        folder = Path("/proc", worker)
        own = re.search(r"RssAnon:\s+(\d+)", (folder / "status").read_text())
        if own and b"worker" in (folder / "cmdline").read_bytes().split(b"\0"):
            seen = workers.setdefault(worker, {"own_bytes": 0, "files": set()})
            seen["own_bytes"] = max(seen["own_bytes"], 1024 * int(own[1]))
            seen["files"] |= set(
                re.findall(f"{re.escape(str(cache))}/\\w+\\.table", (folder / "maps").read_text())
            )


def measure(bench: Bench, size: int = FRAME_BYTES) -> Json:
    cache, study = bench.work.resolve() / "frame-cache", bench.work / "frame-study"
    for folder in (cache, study):
        shutil.rmtree(folder, ignore_errors=True)
    library = {"PYTHONPATH": str(ROOT / "python"), "ETUDE_LIBRARY": str(bench.build / "libetude.so")}
    command = [sys.executable, "-c", TUNE, *map(str, (size, TRIALS, THREADS, study))]
    environment = os.environ | library | {"ETUDE_CACHE": str(cache)}
    workers: dict[str, Json] = {}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):  # a process has just ended
                look_at_workers(process.pid, cache, workers)
            time.sleep(0.05)
        output = process.communicate()[0]
    if process.returncode != 0:
        raise BenchError(f"tuning the frame ended with status {process.returncode}")
    stores = [path.stat().st_size for path in cache.glob("*.table")]
    shutil.rmtree(cache)
    return {
        **json.loads(output),
        "frame_bytes": size,
        "stores": stores,
        "workers": len(workers),
        "mapped": len({file for worker in workers.values() for file in worker["files"]}),
        "own_bytes": max(worker["own_bytes"] for worker in workers.values()),
        "circumstances": circumstances(bench, [f"Python {sys.version.split()[0]}"]),
    }


def render(results: Json) -> str:
    is_one = (
        len(results["stores"]) == results["mapped"] == 1 and results["own_bytes"] < results["frame_bytes"] / 4
    )
    rows = [
        ["Storing it (s)", f"{results['store_seconds']:.1f}", ""],
        [
            f"{TRIALS} trials of one epoch on {results['workers']} workers (s)",
            f"{results['tune_seconds']:.1f}",
            "",
        ],
        ["Prepared data (MB)", f"{sum(results['stores']) / 1e6:,.0f}", ""],
        ["Most memory of a worker's own (MB)", f"{results['own_bytes'] / 1e6:,.0f}", ""],
        ["Prepared copies that the workers map", str(results["mapped"]), verdict("one", is_one)],
    ]
    header = [f"A pandas frame of {results['frame_bytes'] / 1e6:,.0f} MB", "Measured", "Target"]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


PARTS = {"frames": (measure, render)}
