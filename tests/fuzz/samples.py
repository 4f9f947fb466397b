"""Small runs, studies and pretrained models, each a folder whose files the fuzzers change one at a time."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

CLI_TESTS = Path(__file__).resolve().parents[1] / "cli"
sys.path.append(str(CLI_TESTS))
import checkpoints  # noqa: E402

checkpoints.SIDE = 8

COLUMNS = {
    "n": ["1.5", "-2e3", "", "7"],
    "b": ["yes", "no"],
    "c": ["a", "é", "b"],
    "v": ["1 2", "3 4", "5 0"],
    "d": ["2024-03-04", "2023-01-20"],
    "s": ["cat dog", "dog", "a cat sat"],
    "i": ["0.png", "1.png"],
}
COLUMNS |= {f"{name}2": cells for name, cells in COLUMNS.items()}
SMALL = {"embedding_size": 2}
TRAINER = {"epochs": 2, "batch_size": 4}
PARAMETERS = {
    "trainer.learning_rate": {"space": "loguniform", "lower": 0.001, "upper": 0.1},
    "deep": {"space": "boolean", "keys": []},
    "combiner.output_size": {"space": "qrandint", "lower": 2, "upper": 8, "q": 2, "when": {"deep": True}},
    "combiner.activation": {"space": "choice", "categories": ["relu", "tanh"]},
}
MESSAGES = [
    {"type": "planned", "facts": {"expected_epoch_seconds": 1.5}, "bytes": 700_000, "idle_bytes": 9},
    {"type": "score", "epoch": 1, "score": 0.5},
    {"type": "ended", "outcome": 0, "reason": "", "facts": {"parameters": 3}, "spent": False},
    {"type": "ended", "outcome": 1, "facts": {}, "spent": True},
    {"type": "died", "reason": "killed"},
]


def feature(name, kind, **keys):
    return {"name": name, "type": kind, **keys}


def model(inputs, outputs, **sections):
    plain = {"combiner": {"type": "concat", "num_fc_layers": 1, "output_size": 2}, "trainer": TRAINER}
    return {"input_features": inputs, "output_features": outputs} | plain | sections


def pretrained(encoder, output=None, **keys):
    name, kind = ("i", "image") if encoder == "resnet" else ("s", "text")
    encoder = {"type": encoder, "pretrained_model_name_or_path": "base"} | keys
    sections = {"trainer": {"epochs": 1}, "combiner": {"type": "concat"}}
    return model([feature(name, kind, encoder=encoder)], [output or feature("b", "binary")], **sections)


TABLE = model([feature("n", "number"), feature("c", "category", encoder=SMALL)], [feature("b", "binary")])
CONFIGS = {
    "table": model(
        [
            feature("n", "number", encoder={"type": "ple"}, preprocessing={"normalization": "quantile"}),
            feature("b", "binary"),
            feature("c", "category", encoder=SMALL),
            feature("v", "vector"),
            feature("d", "date"),
            feature("s", "set", encoder=SMALL),
            feature("bag", "bag", column="s", encoder=SMALL),
        ],
        [feature(f"{kind[0]}2", kind) for kind in ("number", "binary", "category", "vector", "set")],
    ),
    "sequences": model(
        [
            feature("s", "text", encoder={"type": "rnn", "state_size": 2, "reduce_output": None} | SMALL),
            feature("v", "timeseries", encoder={"type": "parallel_cnn", "num_filters": 2, "output_size": 2}),
        ],
        [feature("s2", "sequence", decoder={"state_size": 2} | SMALL), feature("v2", "timeseries")],
    ),
    "images": model(
        [feature("i", "image", encoder={"type": "unet", "stack_depth": 1, "out_channels": 1})],
        [feature("b", "binary"), feature("i2", "image")],
    ),
    "bert": pretrained("bert", reduce_output="cls_pooled"),
    "shards": pretrained("distilbert", reduce_output="cls_pooled", trainable=True),
    "t5": pretrained("t5", feature("s2", "text", decoder={"max_sequence_length": 4})),
    "timm": pretrained("resnet"),
    "resnet": pretrained("resnet", trainable=False),
}


def write_task(config):
    rows = [list(COLUMNS), *([cells[row % len(cells)] for cells in COLUMNS.values()] for row in range(12))]
    Path("data.csv").write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")
    Path("config.yaml").write_text(json.dumps(config))
    for number in range(2):
        Image.fromarray(200 * np.eye(4, k=number, dtype="u1")).save(f"{number}.png")


def write_shards():
    checkpoints.distilbert()
    Path("base/model.safetensors").rename("base/one.safetensors")
    Path("base/model.safetensors.index.json").write_text('{"weight_map":{"w":"one.safetensors"}}')


def write_samples(program, folder):
    environment = os.environ | {"ETUDE_CACHE": str(folder / "cache")}

    def etude(*arguments):
        done = subprocess.run([program, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def sample(name, config, command, *options, write_base=lambda: None):
        (folder / name).mkdir(parents=True)
        os.chdir(folder / name)
        write_task(config)
        write_base()
        etude(command, "data.csv", "-c", "config.yaml", "-o", "run", "--threads", "1", *options)

    bases = {
        "bert": checkpoints.bert,
        "shards": write_shards,
        "t5": lambda: etude("export", CLI_TESTS / "fixtures/1/t5", "-o", "base"),
        "timm": checkpoints.timm_resnet18,
        "resnet": checkpoints.resnet50,
    }
    for name, config in CONFIGS.items():
        sample(name, config, "train", write_base=bases.get(name, lambda: None))
    sample("profile", TABLE, "profile", "--steps", "3")
    search = {
        "parameters": PARAMETERS,
        "output_feature": "combined",
        "metric": "loss",
        "executor": {"scheduler": {"type": "hyperband", "max_t": 2, "reduction_factor": 2}},
    }
    sample("study", TABLE | {"hyperopt": search}, "tune", "--jobs", "1", "--seed", "0")
    os.chdir(folder.parent)
    for name, other in ("table", "images"), ("profile", "table"), ("sequences", "profile"):
        shutil.copytree(folder / other / "run", folder / name / "other")
    shutil.copytree(CLI_TESTS / "fixtures/1/ensemble", folder / "ensemble/run")
    shutil.copy(CLI_TESTS / "fixtures/1/data.csv", folder / "ensemble")
    (folder / "study/messages").write_text("".join(2 * (json.dumps(message) + "\n") for message in MESSAGES))
