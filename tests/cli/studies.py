"""Small studies, and killing them at random. `studies.py KILLS` prints a tally."""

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

from support import PATIENCE, etude, fruit, history, start, weights, write_config, write_table

RATE = {"trainer.learning_rate": {"space": "loguniform", "lower": 0.0003, "upper": 0.1}}
WIDTH = {"combiner.fc_layers.0.output_size": {"space": "int", "lower": 2, "upper": 24}}
HYPERBAND = {"type": "hyperband", "max_t": 9, "reduction_factor": 3}


def grid(**values):
    """Two underscores in a name stand for a dot."""
    return {
        name.replace("__", "."): {"space": "grid_search", "values": some} for name, some in values.items()
    }


def section(parameters, scheduler=None, sampler=None, executor=None, **keys):
    executor = (executor or {}) | ({"scheduler": scheduler} if scheduler else {})
    return (
        {"parameters": parameters, "executor": executor} | keys | ({"search_alg": sampler} if sampler else {})
    )


def fruit_study(parameters, *rest, rows=400, trainer=None, **keys):
    """The arguments that tune a regressor on data.csv."""
    inputs = {"size": "number", "colour": "category"}
    output = {"price": {"type": "number", "preprocessing": {"normalization": "zscore"}}}
    search = section(parameters, *rest, **keys)
    epochs = {"epochs": "auto"} if "scheduler" in search["executor"] else {}
    config = write_config(inputs, output, trainer=epochs | (trainer or {}), hyperopt=search)
    return [write_table("data.csv", fruit(rows)), "-c", config]


def tune(*arguments, **options):
    return json.loads(etude("tune", "--json", *arguments, **options).stdout)


def trials(study="study"):
    """The best first."""
    return json.loads(etude("trials", study, "--json").stdout)


def table(study="study"):
    """All that a study's trials have that is no timing."""
    keys = ("id", "status", "params", "score", "epochs", "best_epoch", "reason", "parameters", "flops")
    return [{key: trial.get(key) for key in keys} for trial in trials(study)]


def outcome(study="study"):
    return table(study), weights(f"{study}/best"), history(f"{study}/best")


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def assert_all_end(pids):
    deadline = time.monotonic() + 10
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.005)
    assert not any(map(is_alive, pids))


def trials_begun():
    return len(list(Path("study/trials").glob("*")))


def kill_at_random(arguments, chance, total):
    """During start-up, or a moment after some trial has begun. Returns whether the study still ran."""
    wanted = 0 if chance.random() < 0.1 else min(total, trials_begun() + chance.randint(0, total // 3))
    deadline = time.monotonic() + PATIENCE
    with start("tune", *arguments, "--jobs", chance.randint(1, 3)) as process:
        while trials_begun() < wanted and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.0005)
        time.sleep(chance.uniform(0, 0.03))
        workers = children(process.pid) if process.poll() is None else []
        process.kill()
        complaint = process.communicate()[1]
    assert process.returncode in (0, -signal.SIGKILL), complaint
    assert_all_end(workers)
    return process.returncode != 0


def kill_and_resume(kills):
    """In the current folder. Each study is killed up to five times, and must end as the unbroken one did."""
    total = 20
    arguments = fruit_study(RATE | WIDTH, HYPERBAND, {"type": "tpe", "n_initial_points": 5})
    arguments += ["--trials", total, "--resume"]
    etude("tune", *arguments, "-o", "unbroken")
    expected = outcome("unbroken")
    assert {trial["status"] for trial in expected[0]} == {"completed", "pruned"}
    chance, tally = random.Random(0), Counter(studies=0, kills=0)
    while tally["kills"] < kills:
        shutil.rmtree("study", ignore_errors=True)
        tally.update(studies=1, kills=sum(kill_at_random(arguments, chance, total) for _ in range(5)))
        etude("tune", *arguments)
        assert outcome() == expected
        assert len(list(Path("study/trials").rglob("*.ckpt*"))) == 1
    return tally


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["ETUDE_CACHE"] = folder
        print(json.dumps(kill_and_resume(int(sys.argv[1]))))
