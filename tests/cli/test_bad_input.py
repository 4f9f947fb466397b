"""Broken files and configs are refused with their place and cause."""

from pathlib import Path

import pytest

from support import fruit, fruit_task, predict, refused, train, write_config, write_table

FIRST_RECORD = 'size,note,y\n3,"red, and\nripe",0\n'
SOUND_RECORDS = "".join(f"{size},plain,{size % 2}\n" for size in range(40))


def test_a_quoted_cell_may_hold_a_comma_and_a_line_break():
    Path("data.csv").write_text(FIRST_RECORD + SOUND_RECORDS)
    summary = train("data.csv", "-c", write_config({"size": "number"}, {"y": "binary"}))
    assert sum(summary["rows"].values()) == 41
    assert predict("run", "data.csv", "--keep", "note")["note"] == ["red, and\nripe"] + ["plain"] * 40


@pytest.mark.parametrize("rest", ["", SOUND_RECORDS], ids=["last", "inner"])
@pytest.mark.parametrize(
    ("record", "cause"),
    [("4,red,ripe,1\n", "expected 3, found 4"), ("4,1\n", "expected 3, found 2"), ('4,"red,1\n', "quote")],
)
def test_a_broken_record_is_refused_with_its_physical_line(record, cause, rest):
    Path("data.csv").write_text(FIRST_RECORD + record + rest)
    message = refused("train", "data.csv", "--target", "y")
    assert "data.csv:4" in message
    assert cause in message


FEATURES = "output_features:\n- {name: y, type: binary}\ninput_features:\n- name: x\n  type: category\n"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("trainer:\n  learning_rat: 0.1\n", ["config.yaml:7", "trainer.learning_rat", "learning_rate"]),
        ("trainer:\n  epochs: 1\n  epochs: 2\n", ["config.yaml:8", "trainer.epochs"]),
        ("trainer:\n  epochs: many\n", ["config.yaml:7", "trainer.epochs", "many"]),
        (
            "  encoder:\n    type: onehot\n    embedding_size: 8\n",
            ["config.yaml:8", "encoder.embedding_size"],
        ),
        ("combiner:\n  type: perceiver\n", ["config.yaml:7", "perceiver"]),
    ],
    ids=["misspelt", "repeated", "mistyped", "unused", "unsupported"],
)
def test_a_wrong_key_is_refused_before_the_data_is_read(text, parts):
    Path("config.yaml").write_text(FEATURES + text)
    message = refused("train", "absent.csv", "-c", "config.yaml")
    for part in parts:
        assert part in message


def test_a_misspelt_override_gets_a_suggestion():
    message = refused("train", *fruit_task(), "--set", "trainer.epoch=1")
    assert "trainer.epoch" in message
    assert "epochs" in message


def test_a_misspelt_target_gets_a_suggestion():
    message = refused("train", write_table("data.csv", fruit()), "--target", "prise")
    assert "prise" in message
    assert "price" in message


def test_a_third_word_in_a_binary_target_is_refused_with_its_line():
    arguments, table = fruit_task(), fruit()
    table["ripe"][123] = "maybe"
    write_table("data.csv", table)
    message = refused("train", *arguments)
    assert "data.csv:125" in message
    assert "maybe" in message


def test_a_target_with_one_class_is_refused():
    arguments = fruit_task()
    write_table("data.csv", fruit() | {"ripe": ["keep"] * 400})
    assert "ripe" in refused("train", *arguments)
    assert "ripe" in refused("train", "data.csv", "--target", "ripe")


@pytest.mark.parametrize("text", ["", "size,y\n"], ids=["empty", "header"])
def test_a_file_without_rows_is_refused(text):
    Path("data.csv").write_text(text)
    assert "data.csv" in refused("train", "data.csv", "--target", "y")


def test_a_folder_without_a_model_is_refused():
    Path("empty").mkdir()
    assert "empty" in refused("predict", "empty", write_table("data.csv", fruit()))
