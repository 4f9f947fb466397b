"""Tiny data with a column for each type of feature, and the files that it or its config can name."""

import contextlib
import datetime
import os
import random
from pathlib import Path

import numpy as np
from PIL import Image

import checkpoints
from support import write_table
from test_t5 import t5

ENVIRONMENT = {"ETUDE_BFLOAT16": "simulate", "HF_HUB_OFFLINE": "1"}
WORDS = [*checkpoints.WORDS[:9], "The", "Cat", "cats", "dog,bird", "one_two", "ran."]
CLASSES = ["red"] * 4 + ["green"] * 3 + ["blue"] * 2 + ["Red", "grey"]
SIZES = [(33, 34), (36, 32), (40, 44), (35, 35), (32, 38), (48, 33)]
CHECKPOINTS = {
    "bert": checkpoints.bert,
    "headless": checkpoints.headless_bert,
    "distilbert": checkpoints.distilbert,
    "roberta": checkpoints.roberta,
    "t5": t5,
    "flan": lambda: t5(flan=True),
    "resnet": checkpoints.timm_resnet18,
}


def write_files(folder):
    """Pictures, their masks, and a folder for each of CHECKPOINTS."""
    Path(folder).mkdir(exist_ok=True)
    noise = np.random.default_rng(0)
    for number, size in enumerate(SIZES):
        pixels = noise.integers(0, 256, (5, 5, 3), np.uint8)
        Image.fromarray(pixels).resize(size).save(f"{folder}/picture{number}.png")
        Image.fromarray(pixels[..., 0] % 3).resize(size, Image.NEAREST).save(f"{folder}/mask{number}.png")
    with working_in(folder):
        for name, write in CHECKPOINTS.items():
            write()
            Path("base").rename(name)
    return Path(folder).resolve()


@contextlib.contextmanager
def working_in(folder):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def draw_row(chance, number, files, longest):
    """A type's name is its column as an input, and with `_target` as an output. `tags` go with `sequence`."""

    def numbers(count):
        return " ".join(f"{chance.gauss(1, 2):.2f}" for _ in range(count))

    def words(most):
        return " ".join(chance.choices(WORDS, k=chance.randint(1, most)))

    def of_each_type():
        return {
            "number": f"{chance.lognormvariate(0, 1):.2f}",
            "binary": chance.choice("aab"),
            "category": chance.choice(CLASSES),
            "vector": numbers(3),
            "set": words(3),
            "sequence": words(longest),
            "text": words(longest),
        }

    picture = chance.randrange(len(SIZES))
    row = of_each_type() | {f"{kind}_target": cell for kind, cell in of_each_type().items()}
    return row | {
        "date": str(datetime.date(2020, 1, 1) + datetime.timedelta(chance.randrange(900))),
        "bag": words(6),
        "timeseries": numbers(chance.randint(1, longest)),
        "timeseries_target": numbers(3),
        "image": files / f"picture{picture}.png",
        "image_target": files / f"mask{picture}.png",
        "tags": " ".join(chance.choices("BIO", k=len(row["sequence"].split()))),
        "signal": numbers(1),
        "weight": chance.choice([0, 0.5, 1, 2]),
        "split": [0, 0, 1, 0, 2][number % 5],
        "time": number,
        "order": [1, 0, 0, 2, 0][number % 5],
        "group": chance.choice("uvwxyz"),
    }


WHOLE = {"weight", "split", "time", "order", "group"}


def write_data(path, files, rows=40, seed=0, gaps=0.1, longest=9, columns=None):
    """`gaps` is the share of missing cells."""
    chance = random.Random(seed)
    drawn = [draw_row(chance, number, files, longest) for number in range(rows)]
    table = {
        name: ["" if name not in WHOLE and chance.random() < gaps else row[name] for row in drawn]
        for name in drawn[0]
    }
    write_table(path, {name: cells for name, cells in table.items() if not columns or name in columns})
    return table
