"""Files that are easy to mix up: repeated, misordered, transposed or overwritten."""

from pathlib import Path

import numpy as np
import pytest

from support import etude, fruit, predict, train, write_config, write_table

QUICK = ["--set", "trainer.epochs=1", "--overwrite"]


def error_of(*arguments):
    return etude(*arguments, status=2).stderr


def test_predictions_replace_no_file_of_the_set():
    for name in ("a.csv", "b.csv"):
        write_table(name, fruit(60))
    train("a.csv", "--target", "ripe", *QUICK)
    before = Path("b.csv").read_bytes()
    assert "is the input file" in error_of("predict", "run", "?.csv", "-o", "b.csv")
    assert Path("b.csv").read_bytes() == before


def test_numbered_files_follow_their_numbers():
    for number in range(1, 12):
        write_table(f"part{number}.csv", fruit(10, seed=number) | {"part": [number] * 10})
    train("part*.csv", "--target", "ripe", *QUICK)
    assert predict("run", "part*.csv", "--keep", "part")["part"][::10] == [str(n) for n in range(1, 12)]
    assert "part10.csv come before" in etude("predict", "run", "part10.csv", "part2.csv").stderr


def test_a_file_that_is_given_twice_gets_a_warning():
    write_table("a.csv", fruit(60))
    write_table("b.csv", fruit(60, seed=1))
    task = ["train", "--target", "ripe", *QUICK]
    assert "given twice" in etude(*task, "a.csv", "?.csv").stderr
    assert "test rows of b.csv are in the training data" in etude(*task, "?.csv", "--test", "b.csv").stderr
    assert "warning" not in etude(*task, "a.csv", "--test", "b.csv").stderr


def test_an_array_serves_under_any_name_but_only_in_its_shape():
    x = np.random.default_rng(0).normal(size=(40, 3, 4))
    np.save("x.npy", x)
    np.save("y.npy", x[:, 0, 0] ** 2)
    np.save("new.npy", x)
    np.save("x_test.npy", x.transpose(0, 2, 1))
    train("x.npy", "y.npy", "--target", "y", *QUICK)
    assert predict("run", "new.npy") == predict("run", "x.npy")
    assert "4 x 3, but the model was trained on 3 x 4" in error_of("predict", "run", "x_test.npy")


def test_windows_need_every_file_in_order_of_time():
    table = {"time": list(range(200)), "load": np.sin(np.arange(200) / 3).round(3).tolist()}
    past = {"type": "timeseries", "column": "load", "preprocessing": {"window_size": 4}}
    ahead = {"type": "timeseries", "preprocessing": {"horizon": 2}}
    split = {"split": {"type": "datetime", "column": "time"}}
    config = write_config({"past": past}, {"load": ahead}, preprocessing=split)
    train(write_table("data.csv", table), "-c", config)
    write_table("reversed.csv", {name: cells[::-1] for name, cells in table.items()})
    write_table("panel.csv", table | {"time": [time // 2 for time in table["time"]]})
    assert "oldest first" in error_of("predict", "run", "reversed.csv")
    assert "oldest first" in error_of(
        "train", "reversed.csv", "--validation", "data.csv", "-c", config, *QUICK
    )
    write_table("short.csv", {name: cells[:2] for name, cells in table.items()})
    assert "looks back over 4" in etude("predict", "run", "short.csv").stderr
    assert "100 rows have the time of the row above" in etude("predict", "run", "panel.csv").stderr


@pytest.mark.parametrize(("tokenizer", "mark"), [("space", " "), ("comma", ",")])
def test_a_series_is_not_one_number_with_thousands_marks(tokenizer, mark):
    steps = np.random.default_rng(0).integers(100, 1000, (60, 3))
    table = {"t": [mark.join(map(str, row)) for row in steps], "y": steps[:, 1].tolist()}
    series = {"type": "timeseries", "preprocessing": {"tokenizer": tokenizer}}
    train(write_table("data.csv", table), "-c", write_config({"t": series}, {"y": "number"}))
    write_table("mixed.csv", {"t": [table["t"][0], mark.join("123")], "y": [0, 0]})
    assert predict("run", "data.csv")["y_predictions"][0] == predict("run", "mixed.csv")["y_predictions"][0]


def test_a_rounded_conversion_of_an_input_is_a_leak():
    miles = np.random.default_rng(0).uniform(0, 10, 200).round(3)
    write_table("data.csv", {"miles": miles, "km": (1.609 * miles).round(2)})
    assert "linear function" in etude("train", "data.csv", "--target", "km", *QUICK).stderr


def test_short_dates_with_dashes_may_have_the_year_first():
    days = [f"23-{1 + row // 20:02}-{1 + row % 20:02}" for row in range(100)]
    write_table("data.csv", {"day": days, "y": list(range(100))})
    split = {"split": {"type": "datetime", "column": "day"}}
    task = ["data.csv", "-c", write_config({"day": "date"}, {"y": "number"}, preprocessing=split)]
    assert "year first or last" in error_of("train", *task)
    train(*task, "--set", "day.preprocessing.datetime_format='%y-%m-%d'")
    assert predict("run", "data.csv", "--split", "test", "--keep", "day")["day"] == days[80:]


def test_a_run_is_not_its_own_data():
    train(write_table("a.csv", fruit(60)), "--target", "ripe", *QUICK)
    assert "give its data and `-o run --resume`" in error_of("train", "--resume", "run")
