"""Dates, sets, bags, time series and groups of columns, from a file to predictions."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml

from support import etude, evaluate, floats, predict, refused, train, weights, write_config, write_table

WORDS = ["red", "green", "blue", "big", "small", 'a "b"']


def resolved(name):
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    return next(feature for feature in config["input_features"] if feature["name"] == name)


def shifts(rows=1200):
    """Pay is higher at weekends and in the afternoon."""
    hours = np.random.default_rng(0).integers(0, 24 * 700, rows)
    times = [datetime.fromisoformat("2023-01-01") + timedelta(hours=int(hour)) for hour in hours]
    return times, [10.5 + 5 * (time.weekday() >= 5) + 3 * (time.hour >= 12) for time in times]


@pytest.mark.large
@pytest.mark.large
def test_dates_need_no_config_and_mean_the_same_in_any_spelling_and_zone(monkeypatch):
    times, pay = shifts()
    summary = train(write_table("iso.csv", {"when": times, "pay": pay}), "--target", "pay")
    assert summary["metrics"]["test"]["pay"]["r2"] > 0.97
    assert resolved("when")["encoder"]["type"] == "calendar"
    expected = weights()
    monkeypatch.setenv("TZ", "XYZ-9")
    written = [time.strftime("%d/%m/%Y %I:%M %p") for time in times]
    train(write_table("local.csv", {"when": written, "pay": pay}), "--target", "pay", "--overwrite")
    assert weights() == expected
    saturday = predict("run", write_table("new.csv", {"when": ["01/06/2024 15:00"], "other": [1]}))
    assert floats(saturday["pay_predictions"]) == pytest.approx([18.5], abs=0.7)


def test_a_doubtful_order_is_asked_for_in_training_and_in_prediction():
    times, pay = shifts(200)
    doubtful = write_table("doubtful.csv", {"when": ["03/04/2024", "05/06/2024"] * 100, "pay": pay})
    assert "preprocessing.reader.day_first" in refused("train", doubtful, "--target", "pay")
    train(
        write_table("iso.csv", {"when": times, "pay": pay}),
        "--target",
        "pay",
        "-o",
        "iso",
        "--set",
        "trainer.epochs=1",
    )
    assert "doubtful.csv:2: column 'when'" in refused("predict", "iso", doubtful)
    clear = write_table("clear.csv", {"when": ["2024-04-03", "2024-06-05"] * 100, "pay": pay})
    assert predict("iso", doubtful, "--set", "preprocessing.reader.day_first=true") == predict("iso", clear)


@pytest.mark.parametrize(
    ("encoder", "parameters"),
    [
        ("embed", 2 + 10 * (12 + 31 + 366 + 24 + 60 + 60) + 7 * 7 + (69 + 1) * 16 + 17),
        ("wave", 2 + (9 + 1) * 10 + (10 + 1) * 16 + 17),
    ],
)
def test_ludwigs_date_encoders_have_its_shapes(encoder, parameters):
    times, _ = shifts()
    pay = [round(np.cos(np.pi * time.hour / 12) + np.cos(np.pi * time.weekday() / 3.5), 3) for time in times]
    inputs = {"when": {"type": "date", "encoder": {"type": encoder}}}
    config = write_config(inputs, {"pay": "number"}, trainer={"epochs": 10})
    done = etude("train", write_table("data.csv", {"when": times, "pay": pay}), "-c", config, "--json")
    assert "no effect" not in done.stderr
    summary = json.loads(done.stdout)
    assert summary["parameters"] == parameters
    assert summary["metrics"]["test"]["pay"]["r2"] > 0.85


def baskets(rows=600):
    random = np.random.default_rng(0)
    return [[WORDS[i] for i in random.integers(0, len(WORDS), random.integers(1, 7))] for _ in range(rows)]


def test_a_bag_counts_what_a_set_cannot():
    items = baskets()
    data = write_table(
        "data.csv", {"x": [",".join(row) for row in items], "y": [row.count("red") for row in items]}
    )
    scores = {}
    for kind in ("set", "bag"):
        inputs = {"x": {"type": kind, "preprocessing": {"tokenizer": "comma"}}}
        config = write_config(inputs, {"y": "number"}, trainer={"epochs": 15})
        scores[kind] = train(data, "-c", config, "-o", kind)["metrics"]["test"]["y"]["r2"]
    assert scores["bag"] > 0.99 > 0.9 > scores["set"] > 0.6


@pytest.mark.large
def test_lists_are_sets_in_and_out_and_jaccard_matches_the_predictions():
    items = baskets()
    labels = [sorted({word.upper() for word in row if word != "big"}) for row in items]
    records = [json.dumps({"x": x, "y": y}) for x, y in zip(items, labels, strict=True)]
    Path("data.jsonl").write_text("\n".join(records))
    summary = train("data.jsonl", "--target", "y")
    assert summary["metrics"]["test"]["y"]["jaccard"] > 0.99

    labels = [[*row, "NEW"] if number % 4 == 0 else row for number, row in enumerate(labels)]
    other = write_table("other.csv", {"x": map(json.dumps, items), "y": map(json.dumps, labels)})
    table, known = predict("run", other), [word.upper() for word in WORDS if word != "big"]
    assert set(table) == {"y_predictions", *(f"y_probabilities_{label}" for label in known)}
    predicted = [set(json.loads(cell)) for cell in table["y_predictions"]]
    chances = np.array([floats(table[f"y_probabilities_{label}"]) for label in known]).T
    assert predicted == [set(np.array(known)[row >= 0.5]) for row in chances]
    pairs = zip(predicted, map(set, labels), strict=True)
    truth = np.array([[label in row for label in known] for row in labels])
    metrics = evaluate("run", other)["y"]
    assert metrics["jaccard"] == pytest.approx(
        np.mean([len(a & b) / len(a | b) if a | b else 1 for a, b in pairs])
    )
    assert metrics["loss"] == pytest.approx(-np.log(np.where(truth, chances, 1 - chances)).mean(), rel=1e-3)


@pytest.mark.large
@pytest.mark.large
def test_a_forecast_reads_its_past_and_is_scored_on_later_rows():
    steps = np.arange(800)
    level = (50 + 10 * np.sin(steps / 4) + 4 * np.sin(steps / 1.7)).round(3)
    data = write_table("data.csv", {"step": steps, "level": level})
    output = {"name": "level", "type": "timeseries", "preprocessing": {"horizon": 4}}
    Path("config.yaml").write_text(yaml.safe_dump({"output_features": [output]}))
    task = [data, "--target", "level", "-c", "config.yaml"]
    assert "split by time" in etude("train", *task, "-o", "leaky", "--set", "trainer.epochs=1").stderr
    summary = train(*task, "--set", "preprocessing.split={type: datetime, column: step}")
    assert summary["rows"] == {"training": 560 - 4, "validation": 80 - 4, "test": 160 - 4}
    forecasts = floats([cell.split() for cell in predict("run", data)["level_predictions"]])
    assert forecasts.shape == (800, 4)
    errors = forecasts[640:796] - np.array([level[row + 1 : row + 5] for row in range(640, 796)])
    assert (errors**2).mean() == pytest.approx(
        summary["metrics"]["test"]["level"]["mean_squared_error"], rel=1e-3
    )
    assert (errors**2).mean() < 1
    assert evaluate("run", data)["level"]["rows"] == 796
    train(data, "-c", "run/config.yaml", "-o", "again")
    assert weights("again") == weights()


def test_a_group_of_columns_trains_like_the_same_numbers_in_one_cell():
    random = np.random.default_rng(0)
    x = random.integers(-99, 99, (200, 12)) / 4
    y = (x[:, 3] * x[:, 7]).round(2)
    cells = write_table("cells.csv", {"v": [" ".join(map(str, row)) for row in x], "y": y})
    columns = {f"band_{i + 1}": x[:, i] for i in range(12)}
    train(cells, "-c", write_config({"v": "vector"}, {"y": "number"}), "-o", "cells")
    config = write_config({"v": {"type": "vector", "column": "band_*"}}, {"y": "number"})
    train(write_table("wide.csv", columns | {"y": y}), "-c", config)
    assert weights() == weights("cells")
    assert predict("run", write_table("reversed.csv", dict(reversed(columns.items())))) == predict(
        "cells", cells
    )


def test_evaluation_passes_over_the_rows_that_an_input_drops():
    x = ["" if row % 10 == 0 else row % 17 for row in range(100)]
    inputs = {"x": {"type": "number", "preprocessing": {"missing_value_strategy": "drop_row"}}}
    data = write_table("data.csv", {"x": x, "y": np.arange(100) % 7})
    train(data, "-c", write_config(inputs, {"y": "number"}))
    assert evaluate("run", data)["y"]["rows"] == 90
    assert len(predict("run", data)["y_predictions"]) == 100
