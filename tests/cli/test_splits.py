"""Each kind of split, and that nothing of the held-out rows reaches the model."""

import datetime

import numpy as np
import pytest

from support import fruit, history, predict, train, weights, write_config, write_table

SPLITS = ["training", "validation", "test"]


def rows_by_split(table, split, *arguments):
    """Trains, then asks for each split's rows. They must partition the table."""
    table = table | {"place": range(len(table["id"]))}
    config = write_config({"size": "number"}, {"ripe": "binary"}, preprocessing={"split": split})
    summary = train(write_table("data.csv", table), "-c", config, "--overwrite", *arguments)
    cells = {name: predict("run", "data.csv", "--split", name, "--keep", "place")["place"] for name in SPLITS}
    rows = {name: [int(cell) for cell in cells[name]] for name in SPLITS}
    assert {name: len(rows[name]) for name in SPLITS} == summary["rows"]
    assert sorted(row for name in SPLITS for row in rows[name]) == list(table["place"])
    return rows


def test_a_random_split_has_the_shares_asked_for_and_follows_the_seed():
    split = {"type": "random", "probabilities": [0.5, 0.25, 0.25]}
    rows = rows_by_split(fruit(), split)
    assert [len(rows[name]) for name in SPLITS] == [200, 100, 100]
    assert np.mean(rows["test"]) == pytest.approx(200, abs=40)
    assert rows_by_split(fruit(), split, "--seed", 1) != rows


def test_a_stratified_split_keeps_the_share_of_a_rare_class():
    table = fruit() | {"ripe": ["yes"] * 40 + ["no"] * 360}
    rows = rows_by_split(table, {"type": "stratify", "column": "ripe"})
    assert [sum(row < 40 for row in rows[name]) for name in SPLITS] == [28, 4, 8]


def test_a_fixed_split_obeys_its_column():
    rows = rows_by_split(fruit(300) | {"part": [0, 1, 2] * 100}, {"type": "fixed", "column": "part"})
    assert rows == {name: list(range(first, 300, 3)) for first, name in enumerate(SPLITS)}


def test_a_hash_split_keeps_a_group_together():
    table = fruit() | {"farm": [f"farm {row % 100}" for row in range(400)]}
    rows = rows_by_split(table, {"type": "hash", "column": "farm"})
    assert sum(len({row % 100 for row in rows[name]}) for name in SPLITS) == 100
    assert len(rows["training"]) == pytest.approx(280, abs=60)


def test_a_datetime_split_trains_on_the_past():
    days = np.random.default_rng(0).permutation(400)
    table = fruit() | {"day": [datetime.date(2020, 1, 1) + datetime.timedelta(int(day)) for day in days]}
    rows = rows_by_split(table, {"type": "datetime", "column": "day"})
    assert [day for name in SPLITS for day in sorted(days[rows[name]])] == list(range(400))


def test_memorising_keys_does_not_help_on_held_out_rows():
    labels = np.random.default_rng(0).choice(["yes", "no"], 2000)
    write_table("data.csv", {"key": [f"k{row}" for row in range(2000)], "y": labels})
    key = {"type": "category", "encoder": {"type": "dense", "embedding_size": 4}}
    train(
        "data.csv",
        "-c",
        write_config({"key": key}, {"y": "binary"}, trainer={"epochs": 50, "batch_size": 128}),
    )
    assert history()[-1]["training_loss"] < 0.05
    accuracies = [entry["metrics"]["validation"]["y"]["accuracy"] for entry in history()]
    assert accuracies == pytest.approx([0.5] * 50, abs=0.12)


@pytest.mark.parametrize("model", [[], ["--set", "combiner.type=concat"]], ids=["default", "concat"])
def test_held_out_inputs_change_nothing_that_is_fitted(model):
    table = fruit(300) | {"part": [0, 1, 2] * 100}
    table["size"][0:30:3] = [""] * 10
    altered = table | {
        "size": [1000 + row if row % 3 else size for row, size in enumerate(table["size"])],
        "colour": ["blue" if row % 3 else colour for row, colour in enumerate(table["colour"])],
    }
    outputs = "output_features=[{name: price, type: number}]"
    size = "{name: size, type: number, preprocessing: {missing_value_strategy: fill_with_mean}}"
    inputs = f"input_features=[{size}, {{name: colour, type: category}}]"
    settings = [inputs, outputs, "preprocessing.split={type: fixed, column: part}", "trainer.epochs=1"]
    for name, columns in (("plain", table), ("altered", altered)):
        train(
            write_table(f"{name}.csv", columns),
            *(f"--set={setting}" for setting in settings),
            *model,
            "-o",
            name,
        )
    assert weights("plain") == weights("altered")
    assert predict("plain", "altered.csv") == predict("altered", "altered.csv")
