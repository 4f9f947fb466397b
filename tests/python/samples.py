"""Small data, quick configs, and ways to start other processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

PATIENCE = 120  # seconds until a process counts as hung
QUICK = {
    "combiner": {"type": "concat", "fc_layers": [{"output_size": 16}]},
    "trainer": {"epochs": 6, "batch_size": 32, "learning_rate": 0.02, "early_stop": -1},
}


def fruit(rows=300):
    """`ripe` follows from `size` and `colour`."""
    random = np.random.default_rng(0)
    size = random.normal(50, 10, rows).round(2)
    colour = random.choice(["red", "green", "yellow"], rows)
    ripe = np.where(size + 10 * (colour == "red") > 53, "yes", "no")
    return pd.DataFrame({"size": size, "colour": colour, "ripe": ripe})


def weights(run):
    return Path(run, "model/model.safetensors").read_bytes()


def command(*arguments):
    words = [os.environ["ETUDE_BINARY"], *map(str, arguments), "--json"]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout)


def python(script, *arguments):
    """What the script prints."""
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
