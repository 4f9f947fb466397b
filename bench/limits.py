"""Runs under a memory limit, and the memory of a large prediction."""

import hashlib
import re
from dataclasses import replace

import numpy as np

from commands import Command, Json, private_bytes, run_gauged, say
from harness import THREADS, Bench, Part, settings, step_seconds
from models import WIDE
from page import Block, Goal, Row, Table, at_most
from peer import Peer
from workloads import SEGNET, prepare

SEGNET_BATCH = 15
RECOMPUTING, SHARDING = "4.5 GB", "2 GB"
SEGNET_LIMITS = {"No limit": None, RECOMPUTING: 4.5e9, SHARDING: 2e9}
PREDICTED_ROWS = 900_000


def segnet_within(bench: Bench, arguments: Command, limit: float | None) -> Json:
    summary = bench.train([*arguments, *(["--memory-limit", f"{limit:.0f}"] if limit else [])])
    config = (bench.run_folder / "config.yaml").read_text()
    return {
        "limit": limit,
        "peak_bytes": summary["memory"]["peak_bytes"],
        "step": step_seconds(summary),
        "shards": int(re.findall(r"^  shards: (\d+)", config, re.MULTILINE)[0]),
        "recomputes": "enable_gradient_checkpointing: true" in config,
        "weights": hashlib.sha256(bench.weights()).hexdigest(),
    }


def measure_segnet(bench: Bench) -> Json:
    """One step, with the shards left to Etude."""
    prepared = prepare(
        replace(SEGNET, batch=SEGNET_BATCH, rows=SEGNET_BATCH, has_memory_target=False), bench.work
    )
    arguments = prepared.arguments + settings(
        f"trainer.batch_size={SEGNET_BATCH}", "input_features.0.augmentation=false"
    )
    runs = {}
    for label, limit in SEGNET_LIMITS.items():
        say(f"  SegNet: {label}")
        runs[label] = segnet_within(bench, arguments, limit)
    say("  SegNet: PyTorch")
    request = {"network": "segnet", "data": str(prepared.arrays), "batch": SEGNET_BATCH, "variant": "eager"}
    with Peer(bench, "torch", "torch_networks.py", THREADS) as peer:
        torch = peer.ask(request | {"steps": 1, "warm_up": 0, "keep_heap": False})
    return {"runs": runs, "torch": torch, "versions": [peer.version]}


def measure_prediction(bench: Bench) -> int:
    """The most private memory seen, every few milliseconds, from an unprepared CSV file to the last row."""
    say("  Predicting")
    random, names = np.random.default_rng(0), [f"x{column}" for column in range(WIDE.widths[0])]
    for name, rows in (("few.csv", 1000), ("many.csv", PREDICTED_ROWS)):
        values = np.column_stack([random.standard_normal((rows, len(names))), np.arange(rows) % 2])
        np.savetxt(bench.work / name, values, "%.4g", ",", header=",".join([*names, "y"]), comments="")
    config = WIDE.config([{"name": name, "type": "number"} for name in names], "y", 1)
    bench.train([bench.work / "few.csv", *bench.config(config)])
    return int(run_gauged(bench.predict_command(bench.work / "many.csv"), private_bytes, 0.005)["bytes"])


def measure(bench: Bench) -> Json:
    return measure_segnet(bench) | {"prediction": measure_prediction(bench)}


def limit_row(label: str, run: Json, free: Json) -> Row:
    subject = f"SegNet at batch {SEGNET_BATCH} under a limit of {label}"
    peak = at_most(f"{subject}: peak", run["peak_bytes"] / 1e9, (run["limit"] or 0) / 1e9, "{:.2f} GB")
    same = run["weights"] == free["weights"] and run["shards"] == 1
    bits = Goal(f"{subject}: one shard and the same bits", "yes" if same else "no", "yes", same)
    return [
        label,
        peak if run["limit"] else peak.figure,
        f"{run['step']:.1f} ({run['step'] / free['step'] - 1:+.0%})",
        str(run["shards"]),
        "yes" if run["recomputes"] else "no",
        bits if label == RECOMPUTING else bits.figure,
    ]


def render(results: Json) -> list[Block]:
    free, torch = results["runs"]["No limit"], results["torch"]
    header = [f"SegNet, batch {SEGNET_BATCH}", "Peak", "Step (s)", "Shards", "Recomputes", "Same bits"]
    rows = [limit_row(label, run, free) for label, run in results["runs"].items()]
    rows.append(["PyTorch", f"{torch['peak_bytes'] / 1e9:.2f} GB", f"{torch['seconds']:.1f}"])
    subject = f"The wide MLP predicting {PREDICTED_ROWS:,} rows"
    private = at_most(f"{subject}: private memory", results["prediction"] / 1e6, 64, "{:.0f} MB")
    return [Table(header, rows), Table(["What", "Private memory"], [[subject, private]])]


PARTS = {"limits": Part(measure, render)}
