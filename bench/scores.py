"""What the networks score on public sets of images, texts and signals, and how long a whole run takes."""

import csv
import gzip
import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import sacrebleu

from accuracy import RMSE, hold_out
from harness import ROOT, Bench, Command, Json, dataset, fashion_mnist, run, say
from page import circumstances, table, verdict

TECATOR_TRAINING, TECATOR_TEST = range(172), range(172, 215)


@dataclass(frozen=True)
class Task:
    label: str
    arguments: Callable[[Bench], Command]
    output: str
    metric: str
    target: float
    seconds: int | None


def fashion(_: Bench) -> Command:
    training, test = fashion_mnist()
    return [training, "--target", "label", "--test", test]


def classification(training: str, test: str, target: str, _: Bench) -> Command:
    return [dataset(training), "--target", target, "--test", dataset(test)]


def tecator(bench: Bench) -> Command:
    source = dataset("tecator/tecator.csv")
    training, test = (
        hold_out(bench, f"tecator-{rows.start}", source, rows)[1] for rows in (TECATOR_TRAINING, TECATOR_TEST)
    )
    return [training, "--test", test, "-c", ROOT / "examples/signals/spectra.yaml"]


def pairs(part: str) -> str:
    return f"{dataset('multi30k')}/{part}.*.gz"


def multi30k(_: Bench) -> Command:
    return [
        pairs("train"),
        "--target",
        "de",
        "--validation",
        pairs("val"),
        "--test",
        pairs("test_2016_flickr"),
    ]


def camvid(_: Bench) -> Command:
    arguments: Command = [
        dataset("camvid/train"),
        "--test",
        dataset("camvid/val"),
        "-c",
        ROOT / "examples/images/unet.yaml",
    ]
    return [*arguments, "--set", "output_features.mask.preprocessing.ignore_class=11"]


TASKS = (
    Task("Fashion-MNIST, accuracy", fashion, "label", "accuracy", 0.92, 180),
    Task(
        "Banking77, accuracy",
        partial(classification, "banking77/train.csv", "banking77/test.csv", "category"),
        "category",
        "accuracy",
        0.89,
        60,
    ),
    Task(
        "SST-2, accuracy",
        partial(classification, "sst2/train.tsv", "sst2/dev.tsv", "label"),
        "label",
        "accuracy",
        0.81,
        60,
    ),
    Task("Tecator, RMSE of fat", tecator, "fat", RMSE, 1.0, None),
    Task("CamVid, pixel accuracy", camvid, "mask", "accuracy", 0.75, 600),
    Task("Multi30k, BLEU", multi30k, "de", "bleu", 22, 900),
)


def score(bench: Bench, task: Task) -> Json:
    say(f"  {task.label}")
    with tempfile.TemporaryDirectory(dir=bench.work) as cache:
        summary = bench.train(task.arguments(bench), {"ETUDE_CACHE": cache})
    say(f"    {summary['metrics']['test'][task.output][task.metric]:.4f} in {summary['wall_seconds']:.0f} s")
    return summary


def independent_bleu(bench: Bench) -> float:
    """Of the latest run's predictions."""
    output = run(
        [bench.etude, "predict", bench.run_folder, pairs("test_2016_flickr"), "--quiet", "--exact-cells"],
        {"ETUDE_CACHE": str(bench.work / "cache")},
    )
    texts = [row["de_predictions"] for row in csv.DictReader(io.StringIO(output))]
    with gzip.open(dataset("multi30k/test_2016_flickr.de.gz"), "rt", encoding="utf-8") as references:
        return float(sacrebleu.corpus_bleu(texts, [references.read().splitlines()]).score)


def measure(bench: Bench) -> Json:
    runs = {task.label: score(bench, task) for task in TASKS}
    versions = [f"sacreBLEU {sacrebleu.__version__}"]
    return {
        "runs": runs,
        "sacrebleu": independent_bleu(bench),
        "circumstances": circumstances(bench, versions),
    }


def row(task: Task, summary: Json) -> list[str]:
    value, seconds = summary["metrics"]["test"][task.output][task.metric], summary["wall_seconds"]
    return [
        task.label,
        f"{value:.4g}",
        verdict(f"{task.target}", value <= task.target if task.metric == RMSE else value >= task.target),
        f"{seconds:.0f}",
        verdict(f"{task.seconds}", seconds <= task.seconds) if task.seconds else "none",
    ]


def render(results: Json) -> str:
    rows = (row(task, results["runs"][task.label]) for task in TASKS)
    parts = [
        results["circumstances"],
        table(["Test rows", "Score", "Target", "Whole run (s)", "Target"], rows),
        f"sacreBLEU gives {results['sacrebleu']:.4g} for the translations that `etude predict` writes.",
    ]
    return "\n\n".join(parts)


PARTS = {"scores": (measure, render)}
