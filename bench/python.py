"""The Python package: the time of its import, and the copies of an array that a study's jobs hold."""

import json
import shutil
import sys
from statistics import median

from commands import Json, run, with_variables
from harness import Bench, Part
from page import Block, Goal, Row, Table, at_most

IMPORTS = 20
IMPORT_TARGET_MS = 100
ARRAY_BYTES = 250_000_000
TRIALS = 8

TIME_IMPORT = """
import time
start = time.perf_counter()
import etude
imported = time.perf_counter()
etude.__version__
print([1000 * (imported - start), 1000 * (time.perf_counter() - start)])
"""

# A trial's score is the memory of the whole study, with each shared page counted once.
STUDY = """
import json, os, re, sys
from pathlib import Path
import numpy as np
import etude

how, size, trials, folder = sys.argv[1:]
array, parent = np.ones(int(size) // 8), os.getpid()

def held(process):
    return 1024 * int(re.search(r"Pss: +(\\d+)", Path(f"/proc/{process}/smaps_rollup").read_text())[1])

def passed(trial, data):
    assert data.sum() == len(data)
    return sum(map(held, [parent, *Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]))

def captured(trial):
    return passed(trial, array)

space = {"x": {"space": "uniform", "lower": 0, "upper": 1}}
study = etude.Study(space, goal="maximize", output=folder, resume=True)
if how == "passed":
    study.optimize(passed, data=array, trials=int(trials), jobs=2)
else:
    study.optimize(captured, trials=int(trials), jobs=2)
"""


def python(bench: Bench, script: str, *arguments: object) -> str:
    bytecode = with_variables(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bench.work / "bytecode")
    return run([*bench.package, *bytecode, sys.executable, "-c", script, *map(str, arguments)])


def observe_study(bench: Bench, how: str, size: int) -> Json:
    """Half of the trials, and the rest in a new process."""
    shutil.rmtree(bench.study, ignore_errors=True)
    tables = []
    for trials in (TRIALS // 2, TRIALS):
        python(bench, STUDY, how, size, trials, bench.study)
        tables.append(bench.trials())
    first, whole = tables
    completed = [trial for trial in whole if trial["status"] == "completed"]
    return {
        "bytes": whole[0]["score"],
        "resumed": len(completed) == TRIALS and all(trial in whole for trial in first),
    }


def measure(bench: Bench) -> Json:
    python(bench, TIME_IMPORT)  # compiles the modules, as an installer does
    imported, loaded = zip(*(json.loads(python(bench, TIME_IMPORT)) for _ in range(IMPORTS)), strict=True)
    return {
        "import_ms": median(imported),
        "loaded_ms": median(loaded),
        "empty_bytes": observe_study(bench, "passed", 8)["bytes"],
        "studies": {how: observe_study(bench, how, ARRAY_BYTES) for how in ("captured", "passed")},
        "versions": [f"Python {sys.version.split()[0]}"],
    }


def render(results: Json) -> list[Block]:
    rows: list[Row] = [
        ["`import etude`", at_most("`import etude`", results["import_ms"], IMPORT_TARGET_MS, "{:.0f} ms")],
        ["The same, and loading the library", f"{results['loaded_ms']:.0f} ms"],
    ]
    subject = f"Copies of an array of {ARRAY_BYTES // 10**6} MB in a study on two jobs"
    for how, study in results["studies"].items():
        copies = (study["bytes"] - results["empty_bytes"]) / ARRAY_BYTES
        met = copies < 1.1 and study["resumed"]
        rows.append(
            [
                f"{subject}: {how}",
                Goal(f"{subject}: captured, passed", f"{copies:.2f}", "one, and it resumes", met),
            ]
        )
    return [Table(["Python", "Measured"], rows)]


PARTS = {"python": Part(measure, render)}
