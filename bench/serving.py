"""Prediction through the C library: the time of one raw row, and many threads under ThreadSanitizer."""

import csv
import json
import math
import os
import subprocess
from statistics import fmean, median

from harness import ROOT, Bench, BenchError, Command, Json, dataset, run, run_json, say, settings
from models import SMALL
from page import circumstances, table, verdict
from process import TARGET, feature

TARGET_SECONDS = 20e-6


def train_models(bench: Bench) -> dict[str, str]:
    """Each model's name, and its folder."""
    config = SMALL.config([feature(column) for column in range(1, 15)], TARGET, 1)
    arguments: dict[str, Command] = {
        "Small MLP": ["-c", bench.write("adult.yaml", json.dumps(config))],
        "Default model": ["--target", TARGET, *settings("trainer.train_steps=20")],
    }
    folders = {name: str(bench.work / f"served_{number}") for number, name in enumerate(arguments)}
    for name, own in arguments.items():
        command: Command = [bench.etude, "train", dataset("adult/adult.data"), *own, "--overwrite"]
        run([*command, "-o", folders[name]], {"ETUDE_CACHE": str(bench.work / "cache")})
    return folders


def measure_rows(bench: Bench) -> Json:
    data, program = dataset("adult/adult.data"), bench.work / "one_row"
    run(["cmake", "--build", bench.build, "--target", "libetude"])
    source: Command = ["-O2", f"-I{ROOT}/include", ROOT / "bench/one_row.c"]
    run(["cc", *source, f"-L{bench.build}", "-letude", f"-Wl,-rpath,{bench.build}", "-o", program])
    cache, models = {"ETUDE_CACHE": str(bench.work / "cache")}, {}
    for name, folder in train_models(bench).items():
        options = json.dumps({"model": folder})
        models[name] = [run_json([program, options, data], cache) for _ in range(bench.rounds)]
        lines = csv.DictReader(run([bench.etude, "predict", folder, data], cache).splitlines())
        expected = fmean(float(line[f"{TARGET}_probability"]) for line in lines)
        if not math.isclose(models[name][0]["confidence"], expected, rel_tol=1e-6):
            raise BenchError(f"{name}: single rows are not predicted as the file is")
    return {"models": models, "circumstances": circumstances(bench, [])}


def render_rows(results: Json) -> str:
    def row(name: str, rounds: list[Json]) -> list[str]:
        figures = [median(one[key] for one in rounds) for key in ("median", "mean", "p99")]
        target = verdict("mean under 20", figures[1] < TARGET_SECONDS) if name == "Small MLP" else ""
        return [name, *(f"{figure * 1e6:.1f}" for figure in figures), target]

    header = ["Microseconds for a row", "Median", "Mean", "99th percentile", "Target"]
    return (
        f"{results['circumstances']}\n\n{table(header, (row(*item) for item in results['models'].items()))}"
    )


def measure_races(bench: Bench) -> Json:
    build = bench.build / "threads"
    flags = ["-DETUDE_TESTS=ON", "-DETUDE_HOST_ONLY=ON", "-DCMAKE_C_FLAGS=-fsanitize=thread"]
    say("  building with ThreadSanitizer")
    run(["cmake", "-S", ROOT, "-B", build, *flags])
    run(["cmake", "--build", build, "--parallel", "2", "--target", "test_api_predictor"])
    # libgomp is not instrumented, so its own barriers would pass for races. Some kernels' address space is
    # too random for the sanitizer.
    done = subprocess.run(
        ["setarch", "--addr-no-randomize", build / "test_api_predictor"],
        env=os.environ | {"OMP_THREAD_LIMIT": "1"},
        capture_output=True,
        text=True,
    )
    reports = done.stderr.count("WARNING: ThreadSanitizer")
    if done.returncode != 0 and not reports:
        raise BenchError(f"test_api_predictor ended with status {done.returncode}:\n{done.stderr}")
    return {"reports": reports, "log": done.stderr, "circumstances": circumstances(bench, [])}


def render_races(results: Json) -> str:
    row = ["Four threads on one model", str(results["reports"]), verdict("none", results["reports"] == 0)]
    return f"{results['circumstances']}\n\n{table(['', 'Reports of ThreadSanitizer', 'Target'], [row])}"


PARTS = {"one_row": (measure_rows, render_rows), "races": (measure_races, render_races)}
