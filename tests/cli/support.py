"""Running the command as a user does, and making small tables for it."""

import csv
import io
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("ETUDE_BINARY", ROOT / "build/etude")).resolve()
LIBRARY = Path(os.environ.get("ETUDE_LIBRARY", BINARY.parent / "libetude.so")).resolve()
PATIENCE = 120  # seconds until a command counts as hung
RAW = {"type": "number", "preprocessing": {"normalization": None}}


def etude(*arguments, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run([BINARY, *map(str, arguments)], encoding="utf-8", timeout=PATIENCE, **options)
    assert "Sanitizer" not in (done.stderr or ""), done.stderr
    assert done.returncode == status, done.stderr
    return done


def start(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([BINARY, *map(str, arguments)], encoding="utf-8", **options)


def room_for(size):
    """The options of a command whose files cannot grow beyond `size` bytes."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def python(script):
    """Runs a script that has `etude` and `sys`, on the library beside the command."""
    package = {"PYTHONPATH": str(ROOT / "python"), "ETUDE_LIBRARY": str(LIBRARY)}
    command = [sys.executable, "-B", "-c", f"import sys, etude\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=os.environ | package)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stderr.read()
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError
        time.sleep(0.005)


def refused(*arguments, **options):
    """The error message of a command that must end with status 2 and leave nothing that looks finished."""
    done = etude(*arguments, status=2, **options)
    assert done.stdout == ""
    assert not Path("run/summary.json").exists()
    assert not Path("run/model").exists()
    return done.stderr.splitlines()[-1]


def train(*arguments):
    return json.loads(etude("train", *arguments, "--json").stdout)


def evaluate(*arguments):
    (metrics,) = json.loads(etude("evaluate", *arguments, "--json").stdout)["metrics"].values()
    return metrics


def predict(*arguments):
    return parse_table(etude("predict", *arguments).stdout)


def parse_table(text):
    header, *rows = csv.reader(io.StringIO(text))
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


def floats(cells):
    return np.array(cells, dtype=float)


def history(run="run"):
    lines = Path(run, "metrics.jsonl").read_text().split("\n")
    return [json.loads(line) for line in lines[:-1]]


def weights(run="run"):
    return Path(run, "model/model.safetensors").read_bytes()


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def points(run="run"):
    """{SPLIT/TAG: [(step, value), ...]}, as TensorBoard's reader finds them. It drops no repeated point."""
    found = {}
    for path in sorted(Path(run, "logs").glob("*/*tfevents*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(f"{path.parent.name}/{value.tag}", []).append(
                    (event.step, value.simple_value)
                )
    return found


def each_step(tag, run="run"):
    return [value for _, value in points(run)[f"training/{tag}"]]


def outcome(run="run"):
    """All that a resumed run must share with an unbroken one."""
    summary = json.loads(Path(run, "summary.json").read_text())
    ending = {key: summary[key] for key in ("status", "steps", "epochs", "best_epoch", "metrics")}
    return ending, Path(run, "metrics.jsonl").read_text(), points(run), weights(run)


def resumed_step(done):
    """0 for a run that started from nothing."""
    found = re.search(r"resuming after step ([\d,]+)", done.stderr)
    return int(found[1].replace(",", "")) if found else 0


def write_table(path, columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def features(**types):
    """A type may be a map of the feature's keys."""
    return [
        {"name": name} | (kind if isinstance(kind, dict) else {"type": kind}) for name, kind in types.items()
    ]


def write_config(inputs, outputs, layers=(16,), trainer=None, **sections):
    """A small, quick MLP."""
    config = {
        "input_features": features(**inputs),
        "output_features": features(**outputs),
        "combiner": {"type": "concat", "fc_layers": [{"output_size": size} for size in layers]},
        "trainer": {"epochs": 3, "batch_size": 32, "learning_rate": 0.01, "early_stop": -1} | (trainer or {}),
    }
    Path("config.yaml").write_text(yaml.safe_dump(config | sections, sort_keys=False))
    return "config.yaml"


def fruit(rows=400, seed=0):
    """`price` and `ripe` follow from `size` and `colour`; `id` is a key."""
    random = np.random.default_rng(seed)
    size = random.normal(50, 10, rows).round(2)
    colour = random.choice(["red", "green", "yellow"], rows)
    price = 2 * size + 30 * (colour == "red") + random.normal(0, 1, rows)
    return {
        "id": [f"k{number}" for number in range(rows)],
        "size": size.tolist(),
        "colour": colour.tolist(),
        "price": price.round(2).tolist(),
        "ripe": np.where(size + 10 * (colour == "red") > 53, "yes", "no").tolist(),
    }


def fruit_task(rows=400, **trainer):
    """The arguments that train a classifier on data.csv."""
    config = write_config({"size": "number", "colour": "category"}, {"ripe": "binary"}, trainer=trainer)
    return [write_table("data.csv", fruit(rows)), "-c", config]


def slope_task(slope=100, **trainer):
    """Gradient descent on y = slope * x, one step to an epoch. At a rate of 0.1 each epoch covers a fifth of
    the remaining way, and the fitted slope passes the validation rows' own at epoch 3."""
    x = np.array([-1.0, 1.0] * 16)
    write_table("data.csv", {"x": x, "y": slope * x})
    write_table("validation.csv", {"x": x, "y": slope * (1 - 0.8**3) * x})
    descent = {"optimizer": {"type": "sgd"}, "learning_rate": 0.1, "validation_metric": "loss"}
    config = write_config({"x": RAW}, {"y": RAW}, layers=(), trainer=descent | trainer)
    return ["data.csv", "--validation", "validation.csv", "-c", config]
