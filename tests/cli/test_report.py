"""`etude report` and `etude trials`."""

import csv
import html
import io
import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    etude,
    floats,
    fruit,
    fruit_task,
    history,
    parse_table,
    predict,
    start,
    train,
    write_config,
    write_table,
)

FIXTURES = Path(__file__).resolve().parent / "fixtures/1"
SCRIPT, IMAGE, FORMULA = "<script>", "\"'><img src=x onerror=alert(1)>", "=1+\x1b[2J"
ELEMENTS = """html meta title style main header footer p h1 h2 h3 dl dt dd div b i br span section pre
table tr th td svg path line text"""


class Card:
    def __init__(self):
        self.rows, self.paths, self.marks, self.text = [], [], [], ""

    def points(self, name):
        """The series in its data's units, as a reader would take it from the marks of linear axes."""
        path = next(path for path in self.paths if name in (path.get("name"), path["class"]))
        places = floats(re.findall(r"[M ](\d+) (\d+)", path["d"])) / 10
        return np.column_stack([np.polyval(self.axis(side), places[:, i]) for i, side in enumerate("xy")])

    def axis(self, side):
        marks = [mark for mark in self.marks if mark.get("class", "x") == side and mark.get("dy") != "34"]
        values = [float(mark["text"].replace("k", "e3")) for mark in marks]
        return np.polyfit([float(mark[side].rstrip("%")) for mark in marks], values, 1)


class Page(HTMLParser):
    """A report's cards, by title. Reading it checks that it holds only Etude's own markup."""

    def __init__(self, folder="run"):
        super().__init__()
        self.cards, self.card, self.tag = {}, Card(), None
        self.source = Path(etude("report", folder).stdout.rstrip("\n")).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        attributes, self.tag = dict(attributes), tag
        assert tag in ELEMENTS.split()
        assert not [name for name in attributes if name in ("src", "href") or name.startswith("on")]
        assert not re.search(
            r"nan|inf", " ".join(attributes.get(name, "") for name in ("d", "x", "y", "style"))
        )
        if tag == "section":
            self.card = Card()
        elif tag == "tr":
            self.card.rows.append([])
        elif tag in ("th", "td"):
            self.card.rows[-1].append("")
        elif tag in ("path", "text"):
            (self.card.paths if tag == "path" else self.card.marks).append(attributes)

    def handle_endtag(self, _tag):
        self.tag = None

    def handle_data(self, data):
        self.card.text += data
        if self.tag == "h3":
            self.cards[data] = self.card
        elif self.tag in ("th", "td", "span") and self.card.rows:
            self.card.rows[-1][-1] += data.strip()
        elif self.tag == "text":
            self.card.marks[-1]["text"] = data
        elif self.tag == "title" and self.card.paths:
            self.card.paths[-1].setdefault("name", data)


def load(path):
    return json.loads(Path(path).read_text())


def assert_drawn(points, expected):
    """To within a path's rounding."""
    expected = floats(expected)
    assert points.shape == expected.shape
    assert (abs(points - expected) <= np.ptp(expected, axis=0) / 200).all()


def train_on_odd_names():
    table = fruit()
    table = {IMAGE: table["size"], SCRIPT: [IMAGE if word == "yes" else SCRIPT for word in table["ripe"]]}
    train(write_table("data.csv", table), "-c", write_config({IMAGE: "number"}, {SCRIPT: "category"}))


def test_confusion_and_residuals_are_those_of_the_predictions():
    test = fruit(1500, seed=1)
    test["colour"][:7] = ["blue"] * 7
    outputs = {"ripe": {"type": "binary", "threshold": 0.3}, "colour": "category", "price": "number"}
    config = write_config({"size": "number"}, outputs)
    train(write_table("data.csv", fruit()), "-c", config, "--test", write_table("test.csv", test))
    predicted, cards = predict("run", "test.csv"), Page().cards
    for name in ("ripe", "colour"):
        actual = [word.replace("blue", "(other)") for word in test[name]]
        heading, *rows = cards[f"{name}: confusion matrix"].rows
        shown = {
            (row[0], heading[i]): int(row[i].replace(",", "")) for row in rows for i in range(1, len(row) - 1)
        }
        assert +Counter(shown) == Counter(zip(actual, predicted[f"{name}_predictions"], strict=True))

    everything = np.column_stack([test["price"], floats(predicted["price_predictions"])])
    sample = floats(load("run/mistakes.json")["outputs"]["price"]["pairs"])
    distances = abs(sample[:, None] - everything).max(axis=2)
    assert len(sample) == 1000
    assert distances.min(axis=1).max() < 1e-3
    assert distances.argmin(axis=1).mean() == pytest.approx(750, abs=40)
    residuals = np.column_stack([sample[:, 1], sample[:, 0] - sample[:, 1]])
    gaps = abs(cards["price: residuals"].points("dots c0")[:, None] - residuals) / np.ptp(residuals, axis=0)
    assert gaps.max(axis=2).min(axis=1).max() < 0.002
    assert gaps.max(axis=2).min(axis=0).max() < 0.01


def test_a_masks_confusion_counts_the_pixels_that_are_scored():
    masks = np.random.default_rng(0).choice(np.array([0, 1, 2, 255], np.uint8), (4, 6, 8))
    paths = [f"{row}.png" for row in range(len(masks))]
    for path, mask in zip(paths, masks, strict=True):
        Image.fromarray(mask).save(path)
    encoder = {"type": "unet", "stack_depth": 1, "out_channels": 2}
    config = write_config({"image": {"type": "image", "encoder": encoder}}, {"mask": "image"}, layers=())
    train(write_table("data.csv", {"image": paths, "mask": paths}), "-c", config, "--validation", "data.csv")
    etude("predict", "run", "data.csv", "-o", "predicted.csv")
    files = parse_table(Path("predicted.csv").read_text())["mask_predictions"]
    predicted = np.array([np.asarray(Image.open(path)) for path in files])
    expected = [[str(np.sum((masks == a) & (predicted == p))) for p in range(3)] for a in range(3)]
    assert [row[1:-1] for row in Page().cards["mask: confusion matrix"].rows[1:]] == expected


def test_many_classes_give_a_picture_and_the_commonest_mistakes():
    classes = [f"c{number}" for number in range(150)]
    write_table("data.csv", {"x": np.arange(750) % 7, "y": classes * 5})
    write_table("test.csv", {"x": [1] * 3 + [2] * 150, "y": ["never seen"] * 3 + classes})
    train("data.csv", "-c", write_config({"x": "number"}, {"y": "category"}), "--test", "test.csv")
    stored = load("run/mistakes.json")["outputs"]["y"]
    assert len(stored["labels"]) == 100
    assert sum(count for _, _, count in stored["counts"]) == 153
    assert sum(count for actual, _, count in stored["counts"] if actual == 100) == 53
    worst = max(count for actual, predicted, count in stored["counts"] if actual != predicted)
    assert Page().cards["y: commonest mistakes"].rows[1][2] == str(worst)


def test_charts_and_tables_show_the_runs_own_figures():
    summary = train(*fruit_task(epochs=6))
    page, profile = Page(), load("run/profile.json")
    cards = page.cards
    losses = [(entry["epoch"], entry["metrics"]["validation"]["combined"]["loss"]) for entry in history()]
    assert_drawn(cards["Loss"].points("validation"), losses)
    accuracies = [f"{split['ripe']['accuracy']:.4f}" for split in summary["metrics"].values()]
    assert ["", "accuracy", *accuracies] in cards["Scores"].rows
    bar = re.search(r"<span>preparation</span><span><i style='width:([\d.]+)%", page.source)
    assert float(bar[1]) / 100 == pytest.approx(
        profile["seconds"]["preparation"] / profile["seconds"]["total"], abs=1e-3
    )
    assert cards["Memory over the run, in MiB"].points("resident")[-1, 1] == pytest.approx(
        profile["timeline"][-1]["resident_bytes"] / 2**20, rel=0.01
    )
    assert {row[3] for row in cards["Ops"].rows[1:]} == {op["op"] for op in profile["ops"]}
    assert {"Learning rate", "Batch size", "Throughput, in rows a second"} <= set(cards)


def test_profiles_folds_and_unfinished_runs_have_reports():
    task = fruit_task(epochs=2)
    etude("profile", *task, "--steps", 5)
    assert "Ops" in Page("profile").cards
    etude("profile", *task, "--steps", 5, "--input-only", "-o", "input")
    assert "Ops" not in Page("input").cards
    train(*task, "--k-fold", 2)
    assert "±" in Page().cards["Scores"].text
    for name in ("summary.json", "profile.json", "mistakes.json"):
        Path("run/fold_1", name).unlink()
    with Path("run/fold_1/metrics.jsonl").open("a") as file:
        file.write('{"version": 1, "epo')
    page = Page("run/fold_1")
    assert "still going" in page.source
    assert len(page.cards["Loss"].points("validation")) == 2


def test_a_long_history_gives_a_small_page():
    Path("run").mkdir()
    line = '{{"version":1,"epoch":1,"step":{0},"training_loss":{1},"metrics":{{}}}}\n'
    Path("run/metrics.jsonl").write_text(
        "".join(line.format(step, 2 + math.sin(step)) for step in range(1, 100_001))
    )
    page = Page()
    assert len(page.source) < 20_000
    assert page.cards["Loss"].points("training steps")[-1] == pytest.approx(
        [100_000, 2 + math.sin(100_000)], rel=0.002
    )


def test_mistakes_of_the_first_format_open():
    Path("run").mkdir()
    Path("run/metrics.jsonl").touch()
    shutil.copy(FIXTURES / "mistakes.json", "run")
    cards = Page().cards
    assert cards["ripe: confusion matrix"].rows[1:] == [["no", "3", "1", "75%"], ["yes", "0", "2", "100%"]]
    assert_drawn(cards["price: residuals"].points("dots c0"), [(98, 2), (121, -1), (135, 5)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "", "run is not a run, a profile or a study"),
        ("summary.json", "{", "run/summary.json: the file is damaged"),
        ("profile.json", "[]", "run/profile.json: the file is damaged"),
        ("mistakes.json", '{"version": 2}', "run/mistakes.json has format version 2"),
        ("metrics.jsonl", "{}\n{\n", "run/metrics.jsonl:2: the line is damaged"),
        ("study.db", "no database" * 100, "run/study.db"),
    ],
)
def test_damaged_folders_are_refused(name, content, message):
    Path("run").mkdir()
    Path("run", name).write_text(content)
    assert message in etude("report", "run", status=2).stderr
    assert not Path("run/report.html").exists()


def test_the_page_goes_where_it_is_told_but_not_over_data():
    train(*fruit_task(epochs=1))
    assert json.loads(etude("report", "run", "-o", "a.html", "--json").stdout) == {"report": "a.html"}
    assert Path("a.html").read_text() == Page().source
    assert "only a file named *.html" in etude("report", "run", "-o", "data.csv", status=2).stderr
    assert "is a folder" in etude("report", "run", "-o", "run", status=2).stderr
    assert "not to standard output" in etude("report", "run", "-o", "-", status=2).stderr
    assert "No such file" in etude("report", "missing", status=2).stderr
    assert "run is not a study" in etude("trials", "run", status=2).stderr
    assert "either --csv or --json" in etude("trials", "run", "--csv", "--json", status=2).stderr


def planted_study(count):
    """A study whose score follows from `rate` and whose time from `width`. Every tenth trial has failed."""
    search = {
        "parameters": {"trainer.learning_rate": {"space": "uniform", "lower": 0.01, "upper": 0.02}},
        "metric": "loss",
        "executor": {"num_samples": 1},
    }
    config = write_config({"size": "number"}, {"ripe": "binary"}, trainer={"epochs": 1}, hyperopt=search)
    etude("tune", write_table("data.csv", fruit(100)), "-c", config, "--jobs", 1)
    random, trials = np.random.default_rng(0), []
    for number in range(1, count + 1):
        params = {"a.rate": random.uniform(1, 2), "b.width": int(random.integers(8, 64))}
        params |= {SCRIPT: str(random.choice([IMAGE, FORMULA]))} if number % 3 else {}
        status, reason = ("completed", None) if number % 10 else ("failed", IMAGE)
        facts = {"epoch_seconds": params["b.width"] / 100, "flops": params["b.width"] * 1e6}
        trials.append(
            (
                number,
                status,
                json.dumps(params),
                params["a.rate"] ** 2,
                params["b.width"] / 50,
                reason,
                json.dumps(facts),
            )
        )
    with closing(sqlite3.connect("study/study.db")) as database, database:
        database.executescript("DELETE FROM trials; DELETE FROM scores")
        database.executemany(
            "INSERT INTO trials (id, status, params, score, seconds, reason, facts,"
            " epochs, best_epoch, bracket, turn) VALUES (?, ?, ?, ?, ?, ?, ?, 2, 2, 0, 0)",
            trials,
        )
        database.execute(
            "INSERT INTO scores SELECT id, 1, score + 1 FROM trials UNION SELECT id, 2, score FROM trials"
        )
    finished = sorted((trial for trial in trials if trial[1] != "failed"), key=lambda trial: trial[3])
    return finished + [trial for trial in trials if trial[1] == "failed"]


def test_trials_are_listed_best_first_in_each_form():
    expected = planted_study(30)
    listed = json.loads(etude("trials", "study", "--json").stdout)
    rows = list(csv.DictReader(io.StringIO(etude("trials", "study", "--csv").stdout)))
    heading, *lines = etude("trials", "study").stdout.splitlines()
    assert heading.split()[:5] == ["trial", "status", "loss", "epochs", "time"]
    for trial, row, line, planted in zip(listed, rows, lines, expected, strict=True):
        number, status, params, score, seconds, reason, _ = planted
        params, score = json.loads(params), None if reason else score
        assert {
            "id": number,
            "status": status,
            "params": params,
            "score": score,
            "epochs": 2,
            "seconds": seconds,
        }.items() <= trial.items()
        assert (int(row["id"]), float(row["params.a.rate"]), row["reason"]) == (
            number,
            params["a.rate"],
            reason or "",
        )
        assert row["score"] == ("" if reason else repr(score))
        assert row[f"params.{SCRIPT}"] == params.get(SCRIPT, "").replace(FORMULA, "'" + FORMULA)
        assert line.split()[:3] == [str(number), status, "-" if reason else f"{score:.4f}"]
        assert line.isprintable()
        assert line.endswith(reason or "")


@pytest.mark.large
def test_a_study_of_ten_thousand_trials_gives_a_small_true_page():
    expected = planted_study(10_000)
    page = Page("study")
    cards, (winner, _, _, best, *_) = page.cards, expected[0]
    assert len(page.source) < 500_000
    assert cards["Best first"].rows[1][0] == str(winner)
    assert cards["Failed"].rows[1][-1] == IMAGE
    assert cards["Score by trial"].points("best so far")[1] == pytest.approx(
        [winner, best], rel=0.01, abs=0.01 + winner / 100
    )
    assert cards["Learning curves"].points(f"trial {winner}")[:, 1] == pytest.approx(
        [best + 1, best], abs=0.01
    )
    assert cards["Parallel coordinates"].paths[-1]["name"] == f"trial {winner}: {best:.4f}"
    assert cards["Importance for the score"].text.split("\n")[1].startswith("rate")
    assert cards["Importance for the time per epoch"].text.split("\n")[1].startswith("width")


def test_a_study_without_a_score_shows_why():
    search = {"parameters": {"x": {"space": "grid_search", "values": [1, 2]}}, "metric": "loss"}
    Path("space.yaml").write_text(json.dumps({"hyperopt": search}))
    assert "-- needs PROGRAM" in etude("tune", "-c", "space.yaml", "--", status=2).stderr
    start("tune", "-c", "space.yaml", "--", "false", "{x}").communicate()
    page = Page("study")
    assert "No trial has a score" in page.source
    assert [row[:2] for row in page.cards["Failed"].rows[1:]] == [["1", "failed"], ["2", "failed"]]


INSPECTOR = """<script>
const all = () => [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(all().map(frame => {
  const page = frame.contentDocument, root = page.documentElement, style = getComputedStyle(page.body);
  return {
    overflow: root.scrollWidth - root.clientWidth,
    foreign: page.querySelectorAll("script, img").length,
    text: page.body.innerText,
    colours: [style.backgroundColor, style.color].map(colour => Number(colour.match(/\\d+/))),
    plots: [...page.querySelectorAll(".plot > svg")].map(plot => plot.getBoundingClientRect().width),
  };
}));
</script>"""


@pytest.mark.large
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_names_as_text_and_fits_a_phone_in_light_and_dark(tmp_path):
    train_on_odd_names()
    planted_study(40)
    views = [
        (source, scheme) for source in (Page().source, Page("study").source) for scheme in ("light", "dark")
    ]
    frames = [
        f'<iframe width=360 style=color-scheme:{scheme} srcdoc="{html.escape(source)}"></iframe>'
        for source, scheme in views
    ]
    Path("frames.html").write_text(f"<!doctype html><meta charset=utf-8>{INSPECTOR}{''.join(frames)}")
    command = [
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*command, "--dump-dom", Path("frames.html").resolve().as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
    for view, (_, scheme) in zip(seen, views, strict=True):
        background, ink = view["colours"]
        assert (background - ink if scheme == "light" else ink - background) > 150
        assert (view["overflow"], view["foreign"]) == (0, 0)
        assert SCRIPT in view["text"]
        assert IMAGE in view["text"]
        assert min(view["plots"]) > 200
