"""Pretrained encoders beside transformers and timm: the same results, speed and memory, and scores."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing import event_file_loader  # type: ignore[import-untyped]

from harness import ROOT, THREADS, Bench, Command, Json, dataset, peer_command, run, run_json, say, settings
from page import circumstances, table, verdict
from process import observe
from steps import step_seconds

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
    return data, [data, "-c", bench.write("pretrained.yaml", json.dumps(config))]


# ---- The same results ----


def logits(bench: Bench, data: Path) -> tuple[list[str], list[list[float]]]:
    """The labels in the model's order, and each row's logits up to a constant."""
    command: Command = [bench.etude, "predict", bench.run_folder, data, "--quiet"]
    rows = list(csv.DictReader(io.StringIO(run(command, {"ETUDE_CACHE": str(bench.work / "cache")}))))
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
    return {"models": models, "circumstances": circumstances(bench, [models[DISTILBERT]["version"]])}


def render_results(results: Json) -> str:
    rows = [
        [
            f"`{name}`",
            f"{found['outputs']:.1e}",
            verdict(f"{OUTPUT_TARGET:.0e}", found["outputs"] < OUTPUT_TARGET),
            f"{found['losses']:.1e}",
            verdict(f"{LOSS_TARGET:.0e}", found["losses"] < LOSS_TARGET),
        ]
        for name, found in results["models"].items()
    ]
    header = ["Model", "Outputs differ by", "Target", f"{STEPS} losses differ by", "Target"]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


# ---- Speed and memory ----


def measure_speed(bench: Bench) -> Json:
    feature = {"type": "text", "encoder": {"type": "distilbert", "trainable": True}}
    data, arguments = write_task(bench, sst2(TIMED_STEPS * TIMED_BATCH), feature, {"batch_size": TIMED_BATCH})
    run([bench.etude, "download", DISTILBERT, "--quiet"])
    ours = observe(bench, bench.train_command(arguments))
    request = {
        "name": DISTILBERT,
        "data": str(data),
        "batch": TIMED_BATCH,
        "output": str(bench.work / "peer"),
    }
    theirs = observe(bench, peer("time", request))
    return {
        "seconds": [step_seconds(ours), theirs["seconds_per_step"]],
        "bytes": [ours["resident_bytes"], theirs["resident_bytes"]],
        "circumstances": circumstances(bench, [theirs["version"]]),
    }


def render_speed(results: Json) -> str:
    seconds, memory = results["seconds"], results["bytes"]
    speed, share = seconds[1] / seconds[0], memory[0] / memory[1]
    rows = [
        [
            "Seconds for a step",
            *(f"{value:.2f}" for value in seconds),
            f"{speed:.1f} times as fast",
            verdict(f"{SPEED_TARGET}", speed >= SPEED_TARGET),
        ],
        [
            "Peak memory (MiB)",
            *(f"{value / 2**20:,.0f}" for value in memory),
            f"{share:.0%}",
            verdict(f"{MEMORY_TARGET:.0%}", share <= MEMORY_TARGET),
        ],
    ]
    header = ["DistilBERT on SST-2", "Etude", "transformers", "Ratio", "Target"]
    return f"{results['circumstances']}\n\n{table(header, rows)}"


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
    return {"runs": runs, "circumstances": circumstances(bench, [])}


def render_scores(results: Json) -> str:
    rows = [
        [
            label,
            f"{score:.3f}",
            verdict(f"{EXAMPLES[label][3]}", score >= EXAMPLES[label][3]),
            f"{seconds:.0f}",
        ]
        for label, (score, seconds) in results["runs"].items()
    ]
    return f"{results['circumstances']}\n\n{table(['Example', 'Accuracy', 'Target', 'Seconds'], rows)}"


PARTS = {
    "pretrained_results": (measure_results, render_results),
    "fine_tuning": (measure_speed, render_speed),
    "pretrained_scores": (measure_scores, render_scores),
}
