"""Large generated CSV files: the cold start against pandas, the warm start, and memory and time at scale."""

import os
from pathlib import Path
from statistics import median

import numpy as np

from commands import BenchError, Command, Json, private_bytes, run_gauged, run_json, say
from harness import THREADS, Bench, Part, kept, settings
from page import Block, Row, Table, at_least, at_most
from peer import peer_command

GIGABYTE = int(float(os.environ.get("ETUDE_BENCH_SCALE", "1")) * 10**9)
PAUSE = 0.005
BLOCK_ROWS = 100_000
NUMBERS, CATEGORIES = 12, (3, 8, 20, 50, 200, 1000)
CONFIG = """
output_features: [{name: bought, type: binary}]
combiner: {type: concat, fc_layers: [{output_size: 16}]}
trainer: {batch_size: 1024, early_stop: -1}
preprocessing: {split: {probabilities: [0.998, 0.001, 0.001]}}
"""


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
    path = kept(f"orders-{size}.csv")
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


def start_cold(bench: Bench, path: Path) -> None:
    """No store, the file in the page cache, and nothing left for the disk to write."""
    bench.clear_cache()
    os.sync()
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            pass


def task(bench: Bench, path: Path, limit: str) -> Command:
    return [
        path,
        "-c",
        bench.write("large.yaml", CONFIG),
        "--target",
        "bought",
        *settings(f"trainer.{limit}"),
    ]


def time_first_step(bench: Bench, path: Path) -> float:
    """The whole process of a run of one step, less what it spent on scoring and saving its model."""
    summary = bench.train(task(bench, path, "train_steps=1"))
    return float(
        summary["wall_seconds"] - summary["seconds"]["evaluation"] - summary["seconds"]["checkpoints"]
    )


def measure_start(bench: Bench) -> Json:
    path, rounds = generate(GIGABYTE), range(min(bench.rounds, 3))
    cold = []
    for _ in rounds:
        start_cold(bench, path)
        cold.append(time_first_step(bench, path))
    warm = [time_first_step(bench, path) for _ in rounds]
    opened = run_json([bench.build / "open_table", path, str(THREADS)])
    start_cold(bench, path)
    peers = run_json([*peer_command("torch", "pandas_prepare.py"), path, str(THREADS)])
    return {"cold": median(cold), "warm": median(warm), "opened": opened, "peers": peers}


def measure_size(bench: Bench, size: int) -> Json:
    path = generate(size)
    say(f"  training and predicting on {path.name}")
    start_cold(bench, path)
    trained = run_gauged(bench.train_command(task(bench, path, "epochs=1")), private_bytes, PAUSE)
    return {
        "bytes": size,
        "train": trained,
        "predict": run_gauged(bench.predict_command(path), private_bytes, PAUSE),
    }


def measure(bench: Bench) -> Json:
    if not (bench.build / "open_table").exists():
        raise BenchError(f"{bench.build} lacks open_table: run `make bench`")
    start = measure_start(bench)
    sizes = [measure_size(bench, size) for size in (GIGABYTE // 2, 5 * GIGABYTE)]
    return start | {"bytes": GIGABYTE, "sizes": sizes, "versions": start["peers"]["versions"]}


def render_start(results: Json) -> Table:
    peers, opened, cold = results["peers"], results["opened"], results["cold"]
    size, theirs = f"{results['bytes'] / 1e9:g} GB", peers["pandas"] + peers["encoders"]
    ratio = at_least(
        f"From a CSV of {size} to the first step, times pandas's speed", theirs / cold, 3, "{:.1f}"
    )
    subject = "The same with the store built, against hashing plus 50 ms"
    warm = at_most(subject, results["warm"], opened["hash"] + 0.05, "{:.3f} s")
    rows: list[Row] = [
        ["Etude, no store: from the file through the first step", f"{cold:.2f} s"],
        [
            "`pandas.read_csv` and scikit-learn's encoders",
            f"{peers['pandas']:.2f} + {peers['encoders']:.2f} s",
            ratio,
        ],
        ["`pyarrow.csv.read_csv` alone", f"{peers['pyarrow']:.2f} s", f"{peers['pyarrow'] / cold:.1f}"],
        ["Hashing the file", f"{opened['hash']:.3f} s"],
        ["Etude, store built: opening the table", f"{opened['open']:.3f} s"],
        ["Etude, store built: from the file through the first step", warm],
    ]
    return Table([size, "Time", "Over Etude's"], rows)


def render_sizes(results: Json) -> Table:
    small, large = results["sizes"]
    sizes = [f"{size['bytes'] / 1e9:g} GB" for size in (small, large)]

    def row(name: str, label: str) -> Row:
        seconds = [size[name]["wall_seconds"] for size in (small, large)]
        return [
            label,
            *(f"{each:.1f} s" for each in seconds),
            at_most(f"{label}: the time for ten times the rows", seconds[1] / seconds[0], 11, "{:.1f}"),
            f"{small[name]['bytes'] / 1e6:.0f} MB",
            at_most(f"{label}: private memory at {sizes[1]}", large[name]["bytes"] / 1e6, 500, "{:.0f} MB"),
        ]

    rows = [row("train", "Preparing and training for an epoch"), row("predict", "Predicting every row")]
    return Table(["", *sizes, "Ratio", *(f"Private memory at {size}" for size in sizes)], rows)


def render(results: Json) -> list[Block]:
    return [render_start(results), render_sizes(results)]


PARTS = {"data": Part(measure, render)}
