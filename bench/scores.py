"""What the networks score on public sets of images, texts and signals, and how long a whole run takes."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import sacrebleu

from commands import Command, Json, say
from harness import ROOT, Bench, Part, dataset, fashion_mnist
from page import Block, Rate, Row, Table, at_least, at_most
from tables import RMSE, hold_out

TECATOR_TRAINING, TECATOR_TEST = range(172), range(172, 215)
BLEU_TOLERANCE = 0.05


@dataclass(frozen=True)
class Task:
    label: str
    arguments: Callable[[Bench], Command]
    output: str
    metric: str
    target: float
    seconds: int | None

    @property
    def data(self) -> str:
        return self.label.partition(",")[0]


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
    bench.clear_cache()
    summary = bench.train(task.arguments(bench))
    say(f"    {summary['metrics']['test'][task.output][task.metric]:.4f} in {summary['wall_seconds']:.0f} s")
    return summary


def independent_bleu(bench: Bench) -> float:
    """Of the translations that `etude predict` writes with the latest run."""
    texts = [row["de_predictions"] for row in bench.predict(pairs("test_2016_flickr"), "--exact-cells")]
    with gzip.open(dataset("multi30k/test_2016_flickr.de.gz"), "rt", encoding="utf-8") as references:
        return float(sacrebleu.corpus_bleu(texts, [references.read().splitlines()]).score)


def measure(bench: Bench) -> Json:
    runs = {task.label: score(bench, task) for task in TASKS}
    versions = [f"sacreBLEU {sacrebleu.__version__}"]
    return {"runs": runs, "sacrebleu": independent_bleu(bench), "versions": versions}


def row(task: Task, summary: Json) -> Row:
    value, seconds = summary["metrics"]["test"][task.output][task.metric], summary["wall_seconds"]
    bounded, subject = at_most if task.metric == RMSE else at_least, f"{task.data}: the whole run"
    return [
        task.label,
        bounded(task.label, value, task.target, "{:.4g}"),
        at_most(subject, seconds, task.seconds, "{:.0f} s") if task.seconds else f"{seconds:.0f} s",
    ]


def render(results: Json) -> list[Block]:
    runs, theirs = [(task, results["runs"][task.label]) for task in TASKS], results["sacrebleu"]
    difference = abs(theirs - runs[-1][1]["metrics"]["test"]["de"]["bleu"])
    agreement = at_most("Multi30k: sacreBLEU's difference from Etude's BLEU", difference, BLEU_TOLERANCE)
    rows = [*(row(*run) for run in runs), (f"Its difference from sacreBLEU's {theirs:.4g}", agreement)]
    rates = (Rate(f"{task.data}, the run that is scored", summary["flop_rate"]) for task, summary in runs)
    return [Table(["Test rows", "Score", "Whole run"], rows), *rates]


PARTS = {"scores": Part(measure, render)}
