"""What `etude plan` says beside what runs take, and runs under a memory limit."""

import hashlib
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import steps
from harness import THREADS, Bench, BenchError, Command, Json, run_json, say, settings
from models import WIDE, vector_input
from page import circumstances, table, verdict
from peer import Peer
from workloads import WORKLOADS, Workload, prepare

MIB = 2**20
PLANNED = ("small_cnn", "segnet", "lstm_translation", "transformer_translation")
SEGNET_BATCH = 15
SEGNET_LIMITS = {"No limit": None, "4.5 GB": 4.5e9, "2 GB": 2e9}
PREDICTED_ROWS = 900_000
PREDICTION_TARGET = 64e6
LONG_RUN_SECONDS = 30 * 60
STEADY = 0.05  # how far the last minute may be from the first


def environment(bench: Bench) -> dict[str, str]:
    return {"ETUDE_CACHE": str(bench.work / "cache")}


def workload_named(name: str) -> Workload:
    return next(workload for workload in WORKLOADS if workload.name == name)


def wide_task(bench: Bench, epochs: int) -> Command:
    data = steps.generate(bench, WIDE)
    config = bench.write("wide.yaml", json.dumps(WIDE.config([vector_input("x")], "y", epochs)))
    return [data.training, "--validation", data.validation, "-c", config]


def private_bytes(process: subprocess.Popen[bytes]) -> int:
    """0 once it has ended."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


# ---- Plans beside runs ----


def plan_and_train(bench: Bench, arguments: Command) -> Json:
    command: Command = [bench.etude, "plan", *arguments, "--threads", str(THREADS), "--json", "--quiet"]
    plan, summary = run_json(command, environment(bench)), bench.train(arguments)
    return {
        "planned_bytes": plan["memory"]["planned_bytes"],
        "peak_bytes": summary["memory"]["peak_bytes"],
        "packing": plan["peak"]["arena_bytes"] / plan["peak"]["alive_bytes"] - 1,
        "expected_step": plan["seconds"]["step"],
        "step": steps.step_seconds(summary),
    }


def measure_plans(bench: Bench) -> Json:
    say("  MLP")
    models = {"MLP, 21-2000-1000": plan_and_train(bench, wide_task(bench, 3))}
    for workload in map(workload_named, PLANNED):
        say(f"  {workload.label}")
        models[workload.label] = plan_and_train(bench, prepare(workload, bench.work).arguments)
    return {"models": models, "circumstances": circumstances(bench, [])}


def plan_row(label: str, model: Json) -> list[str]:
    peak, excess = model["peak_bytes"], model["planned_bytes"] - model["peak_bytes"]
    error = model["expected_step"] / model["step"] - 1
    return [
        label,
        f"{model['planned_bytes'] / MIB:,.0f}",
        f"{peak / MIB:,.0f}",
        verdict("10% or 16 MB above", 0 <= excess <= max(0.1 * peak, 16e6)),
        f"{model['packing']:.1%}",
        verdict("5%", model["packing"] <= 0.05),
        f"{1e3 * model['expected_step']:,.1f}",
        f"{1e3 * model['step']:,.1f}",
        verdict("25%", abs(error) <= 0.25),
    ]


def render_plans(results: Json) -> str:
    header = ["Model", "Planned (MiB)", "Peak (MiB)", "Target", "Arena over bytes alive", "Target"]
    header += ["Expected step (ms)", "Step (ms)", "Target"]
    rows = itertools.starmap(plan_row, results["models"].items())
    return f"{results['circumstances']}\n\n{table(header, rows)}"


# ---- Limits ----


def segnet_within(bench: Bench, arguments: Command, limit: float | None) -> Json:
    summary = bench.train([*arguments, *(["--memory-limit", f"{limit:.0f}"] if limit else [])])
    config = (bench.run_folder / "config.yaml").read_text()
    shards = re.findall(r"^  shards: (\d+)", config, re.MULTILINE)
    return {
        "limit": limit,
        "peak_bytes": summary["memory"]["peak_bytes"],
        "step": steps.step_seconds(summary),
        "shards": int(shards[0]),
        "recomputes": "enable_gradient_checkpointing: true" in config,
        "weights": hashlib.sha256((bench.run_folder / "model/model.safetensors").read_bytes()).hexdigest(),
    }


def measure_segnet(bench: Bench) -> Json:
    """One step, with the shards left to Etude."""
    workload = replace(
        workload_named("segnet"), batch=SEGNET_BATCH, rows=SEGNET_BATCH, has_memory_target=False
    )
    prepared = prepare(workload, bench.work)
    arguments = prepared.arguments + settings(
        f"trainer.batch_size={SEGNET_BATCH}", "input_features.0.augmentation=false"
    )
    runs = {}
    for label, limit in SEGNET_LIMITS.items():
        say(f"  SegNet: {label}")
        runs[label] = segnet_within(bench, arguments, limit)
    say("  SegNet: PyTorch")
    request = {"network": "segnet", "data": str(prepared.arrays), "batch": SEGNET_BATCH, "variant": "eager"}
    with closing(Peer(bench, "torch", THREADS, "networks")) as peer:
        torch = peer.ask(request | {"steps": 1, "batches": 1, "warm_up": 0})
    return {"runs": runs, "torch": torch, "version": peer.version}


def measure_prediction(bench: Bench) -> int:
    """The most private memory seen, every few milliseconds, from an unprepared CSV file to the last row."""
    say("  Predicting")
    random, names = np.random.default_rng(0), [f"x{column}" for column in range(WIDE.widths[0])]
    for name, rows in (("few.csv", 1000), ("many.csv", PREDICTED_ROWS)):
        values = np.column_stack([random.standard_normal((rows, len(names))), np.arange(rows) % 2])
        np.savetxt(bench.work / name, values, "%.4g", ",", header=",".join([*names, "y"]), comments="")
    config = WIDE.config([{"name": name, "type": "number"} for name in names], "y", 1)
    bench.train([bench.work / "few.csv", "-c", bench.write("wide.yaml", json.dumps(config))])
    command: Command = [bench.etude, "predict", bench.run_folder, bench.work / "many.csv", "--quiet"]
    most = 0
    with (
        tempfile.TemporaryDirectory(dir=bench.work) as cache,
        subprocess.Popen(
            command, stdout=subprocess.DEVNULL, env=os.environ | {"ETUDE_CACHE": cache}
        ) as process,
    ):
        while process.poll() is None:
            most = max(most, private_bytes(process))
            time.sleep(0.005)
    (bench.work / "many.csv").unlink()
    if process.returncode != 0:
        raise BenchError(f"etude predict ended with status {process.returncode}")
    return most


def measure_limits(bench: Bench) -> Json:
    segnet = measure_segnet(bench)
    return segnet | {
        "prediction": measure_prediction(bench),
        "circumstances": circumstances(bench, [segnet["version"]]),
    }


def limit_row(label: str, run: Json, free: Json) -> list[str]:
    same, target = run["weights"] == free["weights"], ""
    if run["limit"]:
        may_shard = run["limit"] == min(filter(None, SEGNET_LIMITS.values()))
        met = run["peak_bytes"] <= run["limit"] and (may_shard or (same and run["shards"] == 1))
        target = verdict("inside" if may_shard else "inside, same bits", met)
    time_taken = f"{run['step']:.1f} ({run['step'] / free['step'] - 1:+.0%})"
    answers = ["yes" if answer else "no" for answer in (run["recomputes"], same)]
    return [label, f"{run['peak_bytes'] / 1e9:.2f}", time_taken, str(run["shards"]), *answers, target]


def render_limits(results: Json) -> str:
    free, torch, private = results["runs"]["No limit"], results["torch"], results["prediction"]
    header = [
        f"SegNet, batch {SEGNET_BATCH}",
        "Peak (GB)",
        "Step (s)",
        "Shards",
        "Recomputes",
        "Same bits",
        "Target",
    ]
    rows = [limit_row(label, run, free) for label, run in results["runs"].items()]
    rows.append(["PyTorch", f"{torch['peak_bytes'] / 1e9:.2f}", f"{torch['seconds']:.1f}", "", "", "", ""])
    prediction = (
        f"A 21-2000-1000 MLP predicts {PREDICTED_ROWS:,} rows in {private / 1e6:.0f} MB of private memory "
        f"({verdict('64 MB', private < PREDICTION_TARGET)})."
    )
    return f"{results['circumstances']}\n\n{table(header, rows)}\n\n{prediction}"


# ---- A long run ----


def epochs_done(bench: Bench) -> int:
    return (bench.run_folder / "metrics.jsonl").read_bytes().count(b"\n")


def measure_long_run(bench: Bench) -> Json:
    """Each sample is the time, the evaluations so far and the private memory."""
    arguments = [*wide_task(bench, 10**6), "--time-limit", f"{LONG_RUN_SECONDS}s"]
    samples: list[tuple[float, int, int]] = []
    command = bench.train_command(arguments)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment(bench)) as process:
        time.sleep(2)
        while process.poll() is None:
            done = epochs_done(bench)
            if not samples or done > samples[-1][1]:
                samples.append((time.perf_counter(), done, private_bytes(process)))
            time.sleep(0.05)
    if process.returncode != 0:
        raise BenchError(f"etude train ended with status {process.returncode}")
    whole, span = samples[1:-1], LONG_RUN_SECONDS / 30
    first = [sample for sample in whole if sample[0] <= whole[0][0] + span]
    last = [sample for sample in whole if sample[0] >= whole[-1][0] - span]
    return {"first": summarise(first), "last": summarise(last), "circumstances": circumstances(bench, [])}


def summarise(samples: list[tuple[float, int, int]]) -> Json:
    epochs = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(samples)]
    return {"epoch": median(epochs), "private_bytes": max(sample[2] for sample in samples)}


def render_long_run(results: Json) -> str:
    def row(label: str, key: str, unit: float) -> list[str]:
        first, last = results["first"][key], results["last"][key]
        return [
            label,
            f"{first / unit:,.1f}",
            f"{last / unit:,.1f}",
            verdict(f"{STEADY:.0%}", last <= (1 + STEADY) * first),
        ]

    header = [f"A run of {LONG_RUN_SECONDS // 60} minutes", "First minute", "Last minute", "Target"]
    rows = [row("Epoch (ms)", "epoch", 1e-3), row("Private memory (MiB)", "private_bytes", MIB)]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


PARTS = {
    "plans": (measure_plans, render_plans),
    "limits": (measure_limits, render_limits),
    "long-run": (measure_long_run, render_long_run),
}
