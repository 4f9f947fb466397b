"""Pretrained encoders beside transformers and timm: the same results, speed and memory, and scores."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing import event_file_loader  # type: ignore[import-untyped]

from commands import Command, Json, run, run_json, say
from harness import MIB, ROOT, THREADS, Bench, Needs, Part, dataset, settings, step_seconds
from page import Block, Rate, Row, Table, at_least, at_most
from peer import peer_command

DISTILBERT = "distilbert/distilbert-base-uncased"
TEXT_MODELS = [
    DISTILBERT,
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
]
IMAGE_MODEL = "timm/resnet18.a1_in1k"
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
STEPS, BATCH, CLASSES = 10, 8, 8
OUTPUT_TARGET, LOSS_TARGET = 1e-4, 1e-3
TIMED_STEPS, TIMED_BATCH = 30, 32
SPEED_TARGET, MEMORY_TARGET = 1.5, 0.7


def peer(task: str, request: Json) -> Command:
    return [*peer_command("torch", "torch_pretrained.py"), task, json.dumps(request | {"threads": THREADS})]


def sst2(rows: int) -> list[list[str]]:
    lines = dataset("sst2/train.tsv").read_text().splitlines()[1 : rows + 1]
    return [line.split("\t") for line in lines]


def write_task(bench: Bench, rows: list[list[str]], feature: Json, trainer: Json) -> tuple[Path, Command]:
    """Every row trains, in the file's order."""
    text = io.StringIO()
    csv.writer(text).writerows([["x", "y"], *rows])
    data = bench.write("pretrained.csv", text.getvalue())
    config = {
        "input_features": [{"name": "x"} | feature],
        "output_features": [{"name": "y", "type": "category"}],
        "preprocessing": {"split": {"probabilities": [1, 0, 0]}},
        "trainer": {"epochs": 1, "should_shuffle": False, "learning_rate_scheduler": {"decay": None}}
        | trainer,
    }
    return data, [data, *bench.config(config)]


# ---- The same results ----


def logits(bench: Bench, data: Path) -> tuple[list[str], list[list[float]]]:
    """The labels in the model's order, and each row's logits up to a constant."""
    rows = bench.predict(data)
    columns = [name for name in rows[0] if name.startswith("y_probabilities_")]
    labels = [name.removeprefix("y_probabilities_") for name in columns]
    return labels, np.log([[float(row[name]) for name in columns] for row in rows]).tolist()


def step_losses(bench: Bench) -> list[float]:
    (path,) = (bench.run_folder / "logs/training").glob("*tfevents*")
    events = event_file_loader.LegacyEventFileLoader(str(path)).Load()
    values = [value for event in events for value in event.summary.value]
    return [value.simple_value for value in values if value.tag == "combined/step_loss"]


def compare(bench: Bench, name: str) -> Json:
    say(f"  {name}")
    encoder: Json = {"pretrained_model_name_or_path": name}
    if name == IMAGE_MODEL:
        cells = [str(path) for path in sorted(dataset("flowers/train").glob("*/*.jpg"))[::2]]
        feature = {"type": "image", "encoder": encoder | {"type": "resnet"}}
        trainer = {"optimizer": {"type": "sgd"}, "learning_rate": 1e-3}
    else:
        cells = [text for text, _ in sst2(STEPS * BATCH)]
        encoder |= NO_DROPOUT | {"type": "auto_transformer", "reduce_output": "mean"}
        feature = {"type": "text", "encoder": encoder}
        trainer = {"optimizer": {"type": "adamw", "weight_decay": 0.01}, "learning_rate": 2e-5}
    rows = [[cell, f"c{row % CLASSES}"] for row, cell in enumerate(cells[: STEPS * BATCH])]
    data, arguments = write_task(bench, rows, feature, trainer | {"batch_size": BATCH})

    bench.train([*arguments, *settings("x.encoder.trainable=false", "trainer.learning_rate=0")])
    labels, found = logits(bench, data)
    start = shutil.move(bench.run_folder / "model/model.safetensors", bench.work / "start.safetensors")
    bench.train([*arguments, *settings("x.encoder.trainable=true")])
    request = {"name": name, "data": str(data), "labels": labels, "start": str(start), "batch": BATCH}
    theirs = run_json(peer("compare", request | {"rate": trainer["learning_rate"]}))
    ours, expected = (np.array(rows) - np.mean(rows, 1, keepdims=True) for rows in (found, theirs["logits"]))
    return {
        "outputs": float(np.abs(ours - expected).max() / np.abs(expected).max()),
        "losses": float(np.abs(np.divide(step_losses(bench), theirs["losses"]) - 1).max()),
        "version": theirs["version"],
    }


def measure_results(bench: Bench) -> Json:
    models = {name: compare(bench, name) for name in [*TEXT_MODELS, IMAGE_MODEL]}
    return {"models": models, "versions": [models[DISTILBERT]["version"]]}


def agreement(family: str, name: str, found: Json) -> Row:
    outputs = at_most(f"{family}: outputs differ by", found["outputs"], OUTPUT_TARGET, "{:.1e}")
    return [
        f"`{name}`",
        outputs,
        at_most(f"{family}: losses differ by", found["losses"], LOSS_TARGET, "{:.1e}"),
    ]


def render_results(results: Json) -> list[Block]:
    family = "DistilBERT, BERT, RoBERTa, MiniLM, ResNet-18"
    rows = (agreement(family, *item) for item in results["models"].items())
    return [Table(["Model", "Outputs differ by", f"{STEPS} losses differ by"], rows)]


# ---- Speed and memory ----


def measure_speed(bench: Bench) -> Json:
    feature = {"type": "text", "encoder": {"type": "distilbert", "trainable": True}}
    data, arguments = write_task(bench, sst2(TIMED_STEPS * TIMED_BATCH), feature, {"batch_size": TIMED_BATCH})
    run([bench.etude, "download", DISTILBERT, "--quiet"])
    ours = bench.train(arguments)
    theirs = run_json(peer("time", {"name": DISTILBERT, "data": str(data), "batch": TIMED_BATCH}))
    return training_figures(ours, theirs)


def training_figures(ours: Json, theirs: Json) -> Json:
    return {
        "step": [step_seconds(ours), theirs["seconds_per_step"]],
        "bytes": [ours["memory"]["peak_bytes"], theirs["peak_bytes"]],
        "flop_rate": ours["flop_rate"],
        "versions": [theirs["version"]],
    }


def speed_row(label: str, subject: str, seconds: list[float], target: float) -> Row:
    ratio = at_least(f"{subject}, times the speed of transformers", seconds[1] / seconds[0], target)
    return [label, *(f"{each:.2f}" for each in seconds), ratio]


def training_rows(subject: str, results: Json) -> list[Row]:
    peaks = results["bytes"]
    share = at_most(
        f"{subject}: peak memory, of that of transformers", peaks[0] / peaks[1], MEMORY_TARGET, "{:.0%}"
    )
    memory: Row = ["Peak memory of training (MiB)", *(f"{peak / MIB:,.0f}" for peak in peaks), share]
    return [speed_row("Seconds for a step", subject, results["step"], SPEED_TARGET), memory]


def render_speed(results: Json) -> list[Block]:
    subject, header = "Fine-tuning DistilBERT", ["DistilBERT on SST-2", "Etude", "transformers", "Compared"]
    return [Table(header, training_rows(subject, results)), Rate(subject, results["flop_rate"])]


# ---- Scores ----

# The example, its data, its test data and the target.
EXAMPLES = {
    "DistilBERT on 10,000 rows of SST-2": ("sst2", "sst2/train.tsv", "sst2/dev.tsv", 0.87),
    "ResNet-18 on flowers": ("flowers", "flowers/train", "flowers/val", 0.83),
}


def measure_scores(bench: Bench) -> Json:
    runs = {}
    for label, (example, training, test, _) in EXAMPLES.items():
        say(f"  {label}")
        config = ROOT / f"examples/pretrained/{example}.yaml"
        summary = bench.train([dataset(training), "--test", dataset(test), "-c", config])
        runs[label] = [summary["metrics"]["test"]["label"]["accuracy"], summary["wall_seconds"]]
    return {"runs": runs}


def render_scores(results: Json) -> list[Block]:
    rows: list[Row] = [
        [label, at_least(f"{label}, accuracy", score, EXAMPLES[label][3], "{:.3f}"), f"{seconds:.0f}"]
        for label, (score, seconds) in results["runs"].items()
    ]
    return [Table(["Example", "Accuracy", "Seconds"], rows)]


PARTS = {
    "pretrained_results": Part(measure_results, render_results, Needs.LITTLE),
    "fine_tuning": Part(measure_speed, render_speed, has_bfloat16=True),
    "pretrained_scores": Part(measure_scores, render_scores),
}
