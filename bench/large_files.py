"""Large generated CSV files: the cold start against pandas, the warm start, and memory and time at scale."""

import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import THREADS, Bench, BenchError, Command, Json, peer_command, run_json, say
from page import circumstances, table, verdict

GIGABYTE = int(float(os.environ.get("ETUDE_BENCH_SCALE", "1")) * 10**9)
BLOCK_ROWS = 100_000
NUMBERS, CATEGORIES = 12, (3, 8, 20, 50, 200, 1000)
CONFIG = """
output_features: [{name: bought, type: binary}]
combiner: {type: concat, fc_layers: [{output_size: 16}]}
trainer: {batch_size: 1024, early_stop: -1}
preprocessing: {split: {probabilities: [0.998, 0.001, 0.001]}}
"""


def folder() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "etude-bench"
    path.mkdir(parents=True, exist_ok=True)
    return path


def make_block() -> tuple[bytes, bytes]:
    """The header, and rows with the marks @@@@ and ~ that each copy fills in differently."""
    random = np.random.default_rng(0)
    columns = {"order_id": [f"K@@@@-{row:05d}" for row in range(BLOCK_ROWS)]}
    values = random.normal(size=(NUMBERS, BLOCK_ROWS))
    for index, column in enumerate(values):
        if index % 3 == 0:
            cells = [str(int(value)) for value in np.abs(column) * 10 ** (index // 3 + 1)]
        else:
            cells = [f"{value:.{index % 4 + 1}f}~" for value in column * 100]
        if index == 1:
            cells[::50] = [""] * len(cells[::50])
        columns[f"x{index}"] = cells
    for index, levels in enumerate(CATEGORIES):
        columns[f"c{index}"] = [f"kind_{level}" for level in random.integers(levels, size=BLOCK_ROWS)]
    columns["bought"] = ["yes" if value > 0 else "no" for value in values[2] + values[4] * values[5]]
    rows = "".join(",".join(row) + "\n" for row in zip(*columns.values(), strict=True))
    return (",".join(columns) + "\n").encode(), rows.encode()


def generate(size: int) -> Path:
    path = folder() / f"orders-{size}.csv"
    if path.exists():
        return path
    say(f"  writing {path}")
    header, rows = make_block()
    block = np.frombuffer(rows, np.uint8).copy()
    digits, serials = np.flatnonzero(block == ord("~")), np.flatnonzero(block == ord("@")).reshape(-1, 4)
    random = np.random.default_rng(1)
    with path.with_suffix(".part").open("wb") as file:
        file.write(header)
        for copy in range(size // len(rows)):
            block[digits] = random.integers(ord("0"), ord("9") + 1, len(digits), np.uint8)
            block[serials] = list(b"%04d" % copy)
            file.write(block.tobytes())
        file.write(block[: rows.index(b"\n", size % len(rows)) + 1].tobytes().replace(b"K", b"L"))
    return path.with_suffix(".part").rename(path)


def watch(command: Command) -> Json:
    """A command's seconds, and the peak of its private memory, sampled every 5 ms."""
    environment = os.environ | {"ETUDE_CACHE": str(folder() / "cache")}
    peak, start = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) * 1024 if found else 0)
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        log.seek(0)
        if process.returncode != 0:
            raise BenchError(f"{' '.join(map(str, command))} failed:\n{log.read()}")
    return {"seconds": seconds, "private_bytes": peak}


def start_cold(path: Path) -> None:
    """No store, the file in the page cache, and nothing left for the disk to write."""
    shutil.rmtree(folder() / "cache", ignore_errors=True)
    os.sync()
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def train(bench: Bench, path: Path, limit: str) -> Json:
    config = bench.write("large.yaml", CONFIG)
    return watch(bench.train_command([path, "-c", config, "--target", "bought", "--set", f"trainer.{limit}"]))


def time_first_step(bench: Bench, path: Path) -> float:
    """The whole process of a run of one step, less what it spent on scoring and saving its model."""
    wall = train(bench, path, "train_steps=1")["seconds"]
    phases = json.loads((bench.run_folder / "summary.json").read_text())["seconds"]
    return float(wall - phases["evaluation"] - phases["checkpoints"])


def measure_start(bench: Bench) -> Json:
    path = generate(GIGABYTE)
    cold = []
    for _ in range(min(bench.rounds, 3)):
        start_cold(path)
        cold.append(time_first_step(bench, path))
    warm = [time_first_step(bench, path) for _ in range(min(bench.rounds, 3))]
    opened = run_json(
        [bench.build / "open_table", path, str(THREADS)], {"ETUDE_CACHE": str(folder() / "cache")}
    )
    start_cold(path)
    peers = run_json([*peer_command("torch", "pandas_prepare.py"), path, str(THREADS)])
    return {
        "cold": statistics.median(cold),
        "warm": statistics.median(warm),
        "opened": opened,
        "peers": peers,
    }


def measure_size(bench: Bench, size: int) -> Json:
    path = generate(size)
    say(f"  training and predicting on {path.name}")
    start_cold(path)
    trained = train(bench, path, "epochs=1")
    predicted = watch([bench.etude, "predict", bench.run_folder, path, "--threads", str(THREADS), "--quiet"])
    return {"bytes": size, "train": trained, "predict": predicted}


def measure(bench: Bench) -> Json:
    if not (bench.build / "open_table").exists():
        raise BenchError(f"{bench.build} lacks open_table: run `make bench`")
    start = measure_start(bench)
    sizes = [measure_size(bench, size) for size in (GIGABYTE // 2, 5 * GIGABYTE)]
    shutil.rmtree(folder() / "cache")
    return start | {
        "bytes": GIGABYTE,
        "sizes": sizes,
        "circumstances": circumstances(bench, start["peers"]["versions"]),
    }


def render_start(results: Json) -> str:
    peers, opened, cold = results["peers"], results["opened"], results["cold"]
    ratio = (peers["pandas"] + peers["encoders"]) / cold
    extra = opened["open"] - opened["hash"]
    rows = [
        [
            "Etude, no store: from the file through the first step",
            f"{cold:.2f}",
            verdict(f"{ratio:.1f} times as fast as pandas, for 3", ratio >= 3),
        ],
        [
            "`pandas.read_csv` and scikit-learn's encoders",
            f"{peers['pandas']:.2f} + {peers['encoders']:.2f}",
            "",
        ],
        ["`pyarrow.csv.read_csv` alone", f"{peers['pyarrow']:.2f}", ""],
        ["Hashing the file", f"{opened['hash']:.3f}", ""],
        [
            "Etude, store built: opening the table",
            f"{opened['open']:.3f}",
            verdict("hashing plus 50 ms", extra <= 0.05),
        ],
        [
            "Etude, store built: from the file through the first step",
            f"{results['warm']:.2f}",
            verdict("hashing plus 50 ms", results["warm"] <= opened["hash"] + 0.05),
        ],
    ]
    return table([f"{results['bytes'] / 1e9:g} GB", "Seconds", "Target"], rows)


def render_sizes(results: Json) -> str:
    small, large = results["sizes"]
    rows = []
    for name, label in (("train", "Prepare and train for an epoch"), ("predict", "Predict every row")):
        growth, peak = large[name]["seconds"] / small[name]["seconds"], large[name]["private_bytes"] / 1e6
        cells = [
            f"{size[name]['seconds']:.1f} s, {size[name]['private_bytes'] / 1e6:.0f} MB"
            for size in (small, large)
        ]
        rows.append(
            [
                label,
                *cells,
                verdict(f"{growth:.1f} times, for 11", growth <= 11),
                verdict("500 MB", peak < 500),
            ]
        )
    return table(
        ["", *(f"{size['bytes'] / 1e9:g} GB" for size in (small, large)), "Time", "Private memory"], rows
    )


def render(results: Json) -> str:
    return "\n\n".join([results["circumstances"], render_start(results), render_sizes(results)])


PARTS = {"data": (measure, render)}
