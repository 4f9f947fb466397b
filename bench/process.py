"""Ten epochs of the small model on Adult as a whole process, from the CSV to a saved model."""

import json
from functools import partial
from statistics import median

from commands import Json, alternate, run_json
from harness import MIB, THREADS, Bench, Part, dataset
from models import SMALL
from page import Block, Row, Table, at_least
from peer import peer_command
from tables import ADULT_TARGET, adult_inputs, split_rows

EPOCHS = 10
TIME_TARGET = 10
MEMORY_TARGET = 5
SCRIPTS = {f"torch-{threads}": threads for threads in (1, THREADS)}


def measure(bench: Bench) -> Json:
    data = dataset("adult/adult.data")
    config = SMALL.config(adult_inputs(), ADULT_TARGET, EPOCHS)
    config["trainer"]["evaluate_test_set"] = False  # the script scores them only at the end

    def ours() -> Json:
        bench.clear_cache()
        summary = bench.train([data, *bench.config(config)])
        score = summary["metrics"]["test"][ADULT_TARGET]["accuracy"]
        return summary | {"peak_bytes": summary["memory"]["peak_bytes"], "test": score}

    ours()
    split = bench.write("split.json", json.dumps(split_rows(bench, data)))
    script = [*peer_command("torch", "torch_adult.py"), data, split, bench.work / "adult.pt"]
    theirs = {name: partial(run_json, [*script, str(threads)]) for name, threads in SCRIPTS.items()}
    version = theirs["torch-1"]()["version"]  # and its files are now in the page cache too
    return {"runs": alternate({"etude": ours, **theirs}, bench.rounds), "versions": [version]}


def render(results: Json) -> list[Block]:
    runs = results["runs"]

    def row(what: str, unit_name: str, key: str, unit: float, target: int) -> Row:
        ours, *scripts = (median(run[key] for run in runs[name]) / unit for name in ("etude", *SCRIPTS))
        subject = f"Ten epochs on Adult as a whole process, PyTorch's over Etude's: {what}"
        ratio = at_least(subject, min(scripts) / ours, target, "{:.1f}")
        return [f"{what.capitalize()} ({unit_name})", f"{ours:,.2f}", f"{min(scripts):,.2f}", ratio]

    firsts = runs["etude"][0], runs["torch-1"][0]
    rows = [
        row("wall time", "s", "wall_seconds", 1, TIME_TARGET),
        row("peak memory", "MiB", "peak_bytes", MIB, MEMORY_TARGET),
        ["Test accuracy", *(f"{run['test']:.4f}" for run in firsts)],
        ["Parameters", *(f"{run['parameters']:,}" for run in firsts)],
    ]
    return [Table(["Median", "Etude", "PyTorch script", "Ratio"], rows)]


PARTS = {"process": Part(measure, render)}
