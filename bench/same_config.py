"""Etude and Ludwig on the same config file and the same data file: a table, images and text."""

import csv
import gzip
import random
import re
from collections.abc import Callable
from statistics import median

import numpy as np

from commands import ISOLATED, Json, run_json, say
from harness import MIB, ROOT, THREADS, Bench, Part, dataset, fashion_mnist, read_csv
from page import Block, Rate, Row, Table
from peer import peer_command
from pictures import write_png

CONFIGS = ROOT / "bench/configs"
SHARES = (0.8, 0.1, 0.1)  # of the splits 0, 1 and 2
Rows = list[list[str]]  # a header first


def table(_: Bench) -> Rows:
    names = re.findall(r"{name: (\w+)", (CONFIGS / "table.yaml").read_text())
    lines = dataset("adult/adult.data").read_text().splitlines()
    return [names, *(line.split(", ") for line in lines if line)]


def images(bench: Bench) -> Rows:
    source = fashion_mnist()[1]
    pixels = np.frombuffer(gzip.decompress(source.read_bytes()), np.uint8, offset=16).reshape(-1, 28, 28)
    labels = gzip.decompress(source.with_name("t10k-labels-idx1-ubyte.gz").read_bytes())[8:]
    paths = [write_png(bench.work / f"images/{number}.png", each) for number, each in enumerate(pixels)]
    return [
        ["image", "label"],
        *([str(path), f"c{label}"] for path, label in zip(paths, labels, strict=True)),
    ]


def text(_: Bench) -> Rows:
    rows = read_csv(dataset("banking77/train.csv").read_text())
    return [["text", "label"], *([" ".join(row["text"].split()), row["category"]] for row in rows)]


KINDS: dict[str, tuple[str, Callable[[Bench], Rows]]] = {
    "table": ("An MLP on Adult", table),
    "images": ("A CNN on Fashion-MNIST's PNG files", images),
    "text": ("A parallel CNN on Banking77", text),
}


def measure_kind(bench: Bench, kind: str) -> Json:
    """Each side runs from an empty cache, and then with the cache that it has left."""
    say(f"  {kind}")
    config, data, (header, *rows) = (
        CONFIGS / f"{kind}.yaml",
        bench.work / f"{kind}.csv",
        KINDS[kind][1](bench),
    )
    splits = random.Random(0).choices("012", SHARES, k=len(rows))
    with data.open("w", newline="") as file:
        lines = zip([header, *rows], ["split", *splits], strict=True)
        csv.writer(file).writerows([*row, split] for row, split in lines)

    def ours() -> Json:
        summary = bench.train([data, "-c", config])
        seconds = summary["seconds"]
        return summary | {
            "epoch_seconds": (seconds["total"] - seconds["preparation"]) / summary["epochs"],
            "peak_bytes": summary["memory"]["peak_bytes"],
            "accuracy": summary["metrics"]["test"]["label"]["accuracy"],
        }

    script = [*ISOLATED, *peer_command("ludwig", "ludwig_run.py"), config, data, bench.work, str(THREADS)]
    runs = [(ours(), run_json([*script, heap])) for heap in ("default", "kept")]
    return {"etude": [run[0] for run in runs], "ludwig": [run[1] for run in runs]}


def measure(bench: Bench) -> Json:
    kinds = {kind: measure_kind(bench, kind) for kind in KINDS}
    return {"kinds": kinds, "versions": [next(iter(kinds.values()))["ludwig"][0]["version"]]}


def render_kind(label: str, sides: Json) -> list[Row]:
    def least(runs: list[Json], key: str) -> float:
        return float(min(run[key] for run in runs))

    def figures(runs: list[Json]) -> list[float]:
        walls = [run["wall_seconds"] for run in runs]
        return [*walls, least(runs, "epoch_seconds"), least(runs, "peak_bytes") / MIB]

    def row(first: str, name: str, runs: list[Json]) -> Row:
        *seconds, memory = figures(runs)
        facts = [f"{memory:,.0f}", f"{runs[0]['accuracy']:.3f}", f"{runs[0]['parameters']:,}"]
        return [first, name, *(f"{each:.2f}" for each in seconds), *facts]

    ours, theirs = sides["etude"], sides["ludwig"]
    ratios = (f"{other / own:.1f}" for own, other in zip(figures(ours), figures(theirs), strict=True))
    return [row(label, "Etude", ours), row("", "Ludwig", theirs), ["", "Ratio", *ratios]]


def render(results: Json) -> list[Block]:
    kinds = {KINDS[kind][0]: sides for kind, sides in results["kinds"].items()}
    header = ["Config", "Trainer", "Whole process (s)", "Again, cached (s)", "An epoch (s)", "Peak (MiB)"]
    rows = (row for label, sides in kinds.items() for row in render_kind(label, sides))
    rates = (
        Rate(label, median(run["flop_rate"] for run in sides["etude"])) for label, sides in kinds.items()
    )
    return [Table([*header, "Test accuracy", "Parameters"], rows), *rates]


PARTS = {"ludwig": Part(measure, render)}
