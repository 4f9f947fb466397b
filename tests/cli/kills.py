"""Kills runs at random moments and resumes them. `kills.py RUNS STEPS_PER_CHECKPOINT` prints a tally."""

import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from support import PATIENCE, etude, history, outcome, resumed_step, start, write_config, write_table

TRAINING_ROWS = 280


def task(steps_per_checkpoint):
    """Everything that carries state, on labels so noisy that the run stalls and stops early."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(8, 400)).round(2)
    labels = np.where(x[0] + 2 * generator.normal(size=400) > 0, "yes", "no")
    columns = {f"x{index}": column for index, column in enumerate(x)}
    stall = 2 if steps_per_checkpoint > 1 else 5
    trainer = {
        "epochs": 1000,
        "batch_size": 8,
        "weight_averaging": 0.5,
        "steps_per_checkpoint": steps_per_checkpoint,
        "early_stop": 12 * stall,
        "learning_rate_scheduler": {
            "warmup_evaluations": stall,
            "reduce_on_plateau": 3,
            "reduce_on_plateau_patience": stall,
            "reduce_on_plateau_rate": 0.8,
            "reduce_eval_split": "validation",
        },
        "increase_batch_size_on_plateau": 2,
        "increase_batch_size_on_plateau_patience": 2 * stall,
        "increase_batch_size_on_plateau_rate": 1.5,
    }
    combiner = {"type": "concat", "num_fc_layers": 2, "output_size": 32, "norm": "batch", "dropout": 0.1}
    config = write_config(
        dict.fromkeys(columns, "number"), {"y": "binary"}, trainer=trainer, combiner=combiner
    )
    return [write_table("data.csv", columns | {"y": labels}), "-c", config, "--resume"]


def evaluations_written():
    path = Path("run/metrics.jsonl")
    return path.read_bytes().count(b"\n") if path.exists() else 0


def kill_at_random(arguments, chance, evaluations):
    """During start-up, or a moment after some evaluation. Returns whether the run was still alive by then."""
    wanted = 0 if chance.random() < 0.1 else chance.randint(evaluations_written(), evaluations)
    deadline = time.monotonic() + PATIENCE
    with start("train", *arguments) as process:
        while evaluations_written() < wanted and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.0002)
        time.sleep(chance.uniform(0, 0.002 if wanted else 0.02))
        process.kill()
        complaint = process.communicate()[1]
    assert process.returncode in (0, -signal.SIGKILL), complaint
    return process.returncode != 0


def epoch_ends(batch_sizes):
    ends, row = set(), 0
    for step, size in batch_sizes:
        row += size
        if row >= TRAINING_ROWS:
            ends.add(step)
            row = 0
    return ends


def kill_and_resume(runs, steps_per_checkpoint):
    """In the current folder. Each run is killed one to three times, and must end as the unbroken one did."""
    arguments = task(steps_per_checkpoint)
    etude("train", *arguments, "-o", "unbroken")
    expected, evaluations = outcome("unbroken"), history("unbroken")
    ending, _, points, _ = expected
    rates = [entry["learning_rate"] for entry in evaluations]
    assert ending["status"] == "stopped_early"
    assert rates[0] < max(rates) > rates[-1], "the warm-up or the cuts did not happen"
    assert evaluations[-1]["batch_size"] > evaluations[0]["batch_size"]
    boundaries = {0} | epoch_ends(points["training/trainer/batch_size"])

    chance, tally = random.Random(0), Counter(runs=0, kills=0, mid_epoch=0)
    while tally["runs"] < runs:
        shutil.rmtree("run", ignore_errors=True)
        kills = sum(kill_at_random(arguments, chance, len(evaluations)) for _ in range(chance.randint(1, 3)))
        # A checkpoint follows its evaluation, and is whole before the next one is begun.
        saved = steps_per_checkpoint * (evaluations_written() - 2)
        step = resumed_step(etude("train", *arguments))
        assert step >= saved
        assert outcome() == expected
        assert not list(Path("run").rglob("*.part"))
        tally.update(runs=int(kills > 0), kills=kills, mid_epoch=int(kills > 0 and step not in boundaries))
    return tally


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["ETUDE_CACHE"] = folder
        print(json.dumps(kill_and_resume(*map(int, sys.argv[1:]))))
