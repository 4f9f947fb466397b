"""What must hold of any config. `combinations.py FIRST LAST` tries those seeds, and prints each fault and a
tally of the refusals."""

import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import yaml

from random_configs import Draw
from reference import sections
from specimens import ENVIRONMENT, WHOLE, working_in, write_data, write_files
from support import BINARY, PATIENCE, etude, evaluate, floats, predict, weights


class Refusal(Exception):
    pass


def attempt(*arguments):
    """The result of a command that may be refused, or diverge."""
    command = [BINARY, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    if done.returncode == 0:
        return json.loads(done.stdout) | {"notices": done.stderr}
    message = done.stderr.splitlines()[-1] if done.stderr else ""
    assert "Sanitizer" not in done.stderr, done.stderr
    assert done.returncode == (1 if "diverged" in message else 2), done.stderr
    raise Refusal(message)


def is_close(a, b):
    return a == b or (None not in (a, b) and math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-5))


def outcome(run):
    summary = json.loads(Path(run, "summary.json").read_text())
    ending = {key: summary[key] for key in ("status", "steps", "best_epoch", "metrics")}
    return ending, Path(run, "metrics.jsonl").read_text(), weights(run)


def check_config_reproduces(chance):
    """Also with recomputation, which promises the same bits."""
    recomputed = chance.choice([[], ["--set", "trainer.enable_gradient_checkpointing=true"]])
    etude("train", "data.csv", "-c", "run/config.yaml", "-o", "again", *recomputed)
    assert outcome("again") == outcome("run")
    assert recomputed or Path("again/config.yaml").read_text() == Path("run/config.yaml").read_text()


def check_idle_keys(command, config, summary):
    """What is said to have no effect has none."""
    paths = re.findall(r"(\S+): has no effect", summary["notices"])
    for path in paths:
        *steps, name = path.split(".")
        section = config
        for step in steps:
            if isinstance(section, list):
                section = next(item for i, item in enumerate(section) if step in (str(i), item.get("name")))
            else:
                section = section[step]
        del section[name]
    if paths:
        write_config("without.yaml", config)
        etude(*command, "-c", "without.yaml", "-o", "without")
        assert outcome("without") == outcome("run"), paths


def write_config(path, config):
    Path(path).write_text(yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False))


def check_resuming(chance, command, resolved, summary):
    """A shorter length stops a run at any point, and the shortest time limit after one step."""
    length = "train_steps" if resolved["trainer"]["train_steps"] else "epochs"
    end = summary["steps" if length == "train_steps" else "epochs"]
    if end > 1 and chance.random() < 0.5:
        shorter = f"trainer.{length}={chance.randrange(1, end)}"
        etude("train", "data.csv", "-c", "run/config.yaml", "-o", "broken", "--set", shorter)
    else:
        etude(*command, "-o", "broken", "--time-limit", "1e-9")
    etude(*command, "-o", "broken", "--resume", "--set", f"trainer.{length}={resolved['trainer'][length]}")
    assert outcome("broken") == outcome("run")


def score_of(output, predictions, cells):
    """The metric's name and value, where the cells are the targets as they stand."""
    keys = output["preprocessing"]
    if keys["missing_value_strategy"] != "drop_row" or keys.get("outlier_strategy") or keys.get("horizon"):
        return None
    pairs = [(predicted, cell) for predicted, cell in zip(predictions, cells, strict=True) if cell]
    if output["type"] in ("number", "vector", "timeseries") and "timeseries_length_limit" not in keys:
        errors = [floats(predicted.split()) - floats(cell.split()) for predicted, cell in pairs]
        return "mean_absolute_error", np.abs(errors).mean()
    if output["type"] == "binary":
        return "accuracy", np.mean([predicted == cell for predicted, cell in pairs])
    return None


def check_scores(chance, resolved, summary, table):
    split = chance.choice([name for name, rows in summary["rows"].items() if rows])
    scores = evaluate("run", "data.csv", "--split", split)
    for name, trained in summary["metrics"][split].items():
        for key, value in trained.items():
            assert is_close(scores[name][key], value), (
                f"{split} {name}.{key}: {scores[name][key]}, not {value}"
            )
    predictions = predict("run", "data.csv", "--exact-cells")
    assert {len(column) for column in predictions.values()} == {len(table["time"])}
    if any("drop_row" in str(feature["preprocessing"]) for feature in resolved["input_features"]):
        return
    if any("drop_row" not in str(feature["preprocessing"]) for feature in resolved["output_features"]):
        return
    scores = evaluate("run", "data.csv")
    for output in resolved["output_features"]:
        name = output["name"]
        if score := score_of(output, predictions[f"{name}_predictions"], table[output["column"]]):
            assert is_close(scores[name][score[0]], score[1]), f"{name}: {score}, not {scores[name]}"


def check_memory_limit(chance, summary):
    parts = summary["memory"]["parts"]
    limit = summary["memory"]["planned_bytes"] - int(parts["activations"] * chance.uniform(0, 0.5))
    command = ["train", "data.csv", "-c", "config.yaml", "-o", "fitted", "--resume"]
    assert (
        attempt(*command, "--memory-limit", limit, "--time-limit", "1e-9")["memory"]["planned_bytes"] <= limit
    )
    etude(*command)
    etude("train", "data.csv", "-c", "fitted/config.yaml", "-o", "refitted")
    assert weights("refitted") == weights("fitted")


def check_plan(_, summary):
    assert attempt("plan", "data.csv", "-c", "config.yaml")["parameters"] == summary["parameters"]


def check_folds(*_):
    assert len(attempt("train", "data.csv", "-c", "config.yaml", "-o", "folds", "--k-fold", 2)["folds"]) == 2


def check_starting_from(_, summary):
    still = ["--set", "trainer={train_steps: 1, learning_rate: 0, batch_size: 8}"]
    assert attempt("train", "data.csv", "--from", "run", "-o", "next", *still)["rows"] == summary["rows"]


def check_report(*_):
    etude("report", "run")
    assert not re.search(r"\b(nan|inf)\b", Path("run/report.html").read_text())


def check_search(chance, _):
    space = "{trainer.learning_rate: {space: choice, categories: [0.001, 0.003, 0.01, 0.02]}}"
    draw, search = Draw(chance, None), ["--set", f"hyperopt.parameters={space}", "--trials", 3]
    for path in ("hyperopt.search_alg", "hyperopt.executor.scheduler"):
        search += ["--set", f"{path}={json.dumps(draw.section(sections()[path]))}"]
    attempt("tune", "data.csv", "-c", "config.yaml", *search)
    etude("train", "data.csv", "-c", "study/best/config.yaml", "-o", "winner")
    assert weights("winner") == weights("study/best")


EXTRAS = [check_memory_limit, check_plan, check_folds, check_starting_from, check_report, check_search]


def check(seed, files):
    """In an empty folder. Raises Refusal."""
    chance = random.Random(seed)
    config = Draw(chance, files).config()
    write_config("config.yaml", config)
    features = config["input_features"] + config["output_features"]
    columns = WHOLE | {feature.get("column", feature["name"]) for feature in features}
    shape = chance.choice([14, 25, 40]), seed, chance.choice([0, 0.1, 0.3]), chance.choice([2, 9, 9, 20])
    table = write_data("data.csv", files, *shape, columns)
    command = ["train", "data.csv", "--threads", chance.choice([1, 2])]
    summary = attempt(*command, "-c", "config.yaml")
    resolved = yaml.load(Path("run/config.yaml").read_text(), yaml.CSafeLoader)
    if summary["parameters"] > 500_000:
        return
    check_config_reproduces(chance)
    check_idle_keys(command, config, summary)
    check_resuming(chance, [*command, "-c", "config.yaml"], resolved, summary)
    check_scores(chance, resolved, summary, table)
    chance.choice(EXTRAS)(chance, summary)


def main(seeds):
    """The folders of faults are kept."""
    top, endings = Path(tempfile.mkdtemp()), Counter()
    files = write_files(top / "files")
    os.environ |= {
        "ETUDE_CACHE": str(top / "cache"),
    } | ENVIRONMENT
    for seed in seeds:
        (folder := top / str(seed)).mkdir()
        try:
            with working_in(folder):
                check(seed, files)
            endings["passed"] += 1
        except Refusal as refusal:
            endings[re.sub(r"\d+", "N", str(refusal).replace(str(top), ""))] += 1
        except Exception:
            print(f"FAULT in {folder}", traceback.format_exc(), sep="\n", flush=True)
            endings["faults"] += 1
            continue
        shutil.rmtree(folder)
    for ending, count in endings.most_common():
        print(count, ending)
    return endings["faults"]


if __name__ == "__main__":
    sys.exit(main(range(int(sys.argv[1]), int(sys.argv[2]) + 1)) > 0)
