"""Prediction through the C library: the time of one raw row, and many threads under ThreadSanitizer."""

import json
import math
import subprocess
from statistics import fmean, median

from commands import BenchError, Command, Json, failure, run, run_json, say, with_variables
from harness import ROOT, Bench, Needs, Part, dataset, settings
from models import SMALL
from page import Block, Row, Table, at_most
from tables import ADULT_TARGET, adult_inputs

TARGET_MICROSECONDS = 20


def measure_rows(bench: Bench) -> Json:
    data, program = dataset("adult/adult.data"), bench.work / "one_row"
    source: Command = ["-O2", f"-I{ROOT}/include", ROOT / "bench/one_row.c"]
    run(["cc", *source, f"-L{bench.build}", "-letude", f"-Wl,-rpath,{bench.build}", "-o", program])
    tasks: dict[str, Command] = {
        "Small MLP": bench.config(SMALL.config(adult_inputs(), ADULT_TARGET, 1)),
        "Default model": ["--target", ADULT_TARGET, *settings("trainer.train_steps=20")],
    }
    options, models = json.dumps({"model": str(bench.run_folder)}), {}
    for name, arguments in tasks.items():
        bench.train([data, *arguments])
        models[name] = [run_json([program, options, data]) for _ in range(bench.rounds)]
        expected = fmean(float(row[f"{ADULT_TARGET}_probability"]) for row in bench.predict(data))
        if not math.isclose(models[name][0]["confidence"], expected, rel_tol=1e-6):
            raise BenchError(f"{name}: single rows are not predicted as the file is")
    return {"models": models}


def render_rows(results: Json) -> list[Block]:
    def row(name: str, rounds: list[Json]) -> Row:
        middle, mean, tail = (1e6 * median(one[key] for one in rounds) for key in ("median", "mean", "p99"))
        subject = "Microseconds for one raw row through the C library, with the small MLP"
        goal = at_most(subject, mean, TARGET_MICROSECONDS, "{:.1f}")
        return [name, f"{middle:.1f}", goal if name == "Small MLP" else goal.figure, f"{tail:.1f}"]

    header = ["Microseconds for a row", "Median", "Mean", "99th percentile"]
    return [Table(header, (row(*item) for item in results["models"].items()))]


def measure_races(bench: Bench) -> Json:
    build = bench.build / "threads"
    flags = ["-DETUDE_TESTS=ON", "-DETUDE_HOST_ONLY=ON", "-DCMAKE_C_FLAGS=-fsanitize=thread"]
    say("  building with ThreadSanitizer")
    run(["cmake", "-S", ROOT, "-B", build, *flags])
    run(["cmake", "--build", build, "--parallel", "2", "--target", "test_api_predictor"])
    # libgomp is not instrumented, so its own barriers would pass for races. Some kernels' address space is
    # too random for the sanitizer.
    command = with_variables(OMP_THREAD_LIMIT=1)
    command += ["setarch", "--addr-no-randomize", build / "test_api_predictor"]
    done = subprocess.run(command, capture_output=True, text=True)
    reports = done.stderr.count("WARNING: ThreadSanitizer")
    if done.returncode != 0 and not reports:
        raise failure(command, done.returncode, done.stderr)
    return {"reports": reports, "log": done.stderr}


def render_races(results: Json) -> list[Block]:
    goal = at_most("Reports of ThreadSanitizer in concurrent prediction", results["reports"], 0, "{}")
    return [Table(["", "Reports of ThreadSanitizer"], [["Four threads on one model", goal]])]


PARTS = {"one_row": Part(measure_rows, render_rows), "races": Part(measure_races, render_races, Needs.LITTLE)}
