"""Runs each page under docs/guides as it stands, on tiny data and models that have the real ones' names."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import checkpoints
from support import BINARY, PATIENCE, ROOT, history, outcome, parse_table, python, write_table
from test_cluster import LAUNCHERS, NO_NETWORK, ON_THIS_HOST
from test_t5 import SOURCES, TARGETS, t5

pytestmark = pytest.mark.large

GUIDES = ROOT / "docs/guides"
RANDOM = np.random.default_rng(0)
# So small a run would end before its time is up, so it is killed at its first checkpoint instead.
STAND_INS = f"""
mpirun() {{ $isolation {shlex.join(LAUNCHERS["openmpi"])} "$@"; }}
tensorboard() {{ test "$1" = --logdir && ls "$2"/*/*tfevents*; }}
timeout() {{
    "${{@:4}}" &
    until test -e run/checkpoints/latest.ckpt; do kill -0 $! || exit; sleep 0.002; done
    kill -s "$2" $!
    wait $!
}}
isolation=
isolated() {{ {shlex.join(NO_NETWORK)} "$@"; }}
if isolated true 2>/dev/null; then isolation=isolated; fi
"""


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    own = dict.fromkeys(["HF_HOME", "TMPDIR", "OMPI_MCA_btl_vader_backing_directory"], str(Path.cwd()))
    for name, value in (ON_THIS_HOST | own | {"HF_HUB_OFFLINE": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=os.pathsep)


def follow(page):
    """Saves each YAML block under the name in its first line, runs the others, and gives what they print."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (GUIDES / page).read_text(), re.MULTILINE | re.DOTALL)
    code = {"sh": "", "python": ""}
    for language, text in blocks:
        if language == "yaml":
            Path(re.match(r"# (\S+)", text)[1]).write_text(text)
        else:
            code[language] += text
    has_mpi = shutil.which(LAUNCHERS["openmpi"][0]) and (BINARY.parent / "libetude_openmpi.so").exists()
    if "mpirun" in code["sh"] and not has_mpi:
        pytest.skip("Open MPI is not installed")
    assert bool(code["sh"]) != bool(code["python"])
    shell = ["bash", "-ec", STAND_INS + code["sh"]]
    streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE}
    done = subprocess.run(shell, **streams) if code["sh"] else python(code["python"])
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def publish(name):
    """A folder of a model's name stands for that model."""
    Path(name).parent.mkdir()
    Path("base").rename(name)


def load(path):
    return json.loads(Path(path).read_text())


def test_every_guide_is_followed_here():
    followed = re.findall(r'follow\("(.+?)"\)', Path(__file__).read_text())
    assert {page.name for page in GUIDES.iterdir()} <= set(followed)


def test_branches():
    hours = np.arange(90)
    signals = {name: RANDOM.normal(size=90) for name in ("HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL")}
    dates = np.datetime64("2016-07-01T00:00:00") + hours * 3600
    write_table("ETTh1.csv", {"date": dates} | signals | {"OT": np.sin(hours / 4)})
    printed = follow("branches.md")
    assert "17: 6 completed, 11 pruned" in printed
    assert re.search(r"^input_features.OT.encoder.num_filters +8 +32$", printed, re.MULTILINE)
    assert len(parse_table(Path("forecast.csv").read_text())["next_predictions"][-1].split()) == 6


def test_resume():
    columns = {name: RANDOM.normal(size=100) for name in ("latitude", "median_income", "median_house_value")}
    write_table(
        "housing.csv", columns | {"ocean_proximity": RANDOM.choice(["INLAND", "NEAR BAY", "ISLAND"], 100)}
    )
    printed = follow("resume.md")
    assert "resuming after step" in printed
    assert outcome() == outcome("unbroken")
    assert history()[-1]["batch_size"] > history()[0]["batch_size"]
    assert "rate is" in printed
    assert "Workers" in Path("run/report.html").read_text()


def test_fine_tuning():
    checkpoints.distilbert()
    publish("distilbert/distilbert-base-uncased")
    for name, rows in {"train.tsv": 80, "dev.tsv": 8}.items():
        lines = [f"{' '.join(RANDOM.choice(checkpoints.WORDS, 6))}\t{row % 2}\n" for row in range(rows)]
        Path(name).write_text("text\tlabel\n" + "".join(lines))
    follow("fine-tuning.md")
    summary = load("run/summary.json")
    assert sum(worker["rows"] for worker in summary["workers"]) == summary["rows"]["training"] == 72
    assert len(summary["workers"]) == 3
    assert load("my-model/config.json")["architectures"] == ["DistilBertForSequenceClassification"]


def test_memory_increase():
    for folder, shape, values in (("train", (32, 32, 3), 256), ("trainannot", (32, 32), 12)):
        Path("camvid", folder).mkdir(parents=True)
        for number in range(6):
            Image.fromarray(RANDOM.integers(values, size=shape, dtype=np.uint8)).save(
                f"camvid/{folder}/{number}.png"
            )
    printed = follow("memory-increase.md")
    assert re.search(r"^Memory by op: .*concat \+", printed, re.MULTILINE)


def test_data_frame():
    t5()
    publish("google-t5/t5-small")
    papers = [
        {"source": [source, "so"], "target": [target]}
        for source, target in zip(SOURCES, TARGETS, strict=True)
    ]
    Path("train.jsonl").write_text("".join(json.dumps(paper) + "\n" for paper in papers * 3))
    assert "target_predictions" in follow("data-frame.md")
    assert len(list(Path("study/trials").iterdir())) == 4
    assert load("my-model/config.json")["architectures"] == ["T5ForConditionalGeneration"]
