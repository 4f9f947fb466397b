"""The networks that are timed, which are configs under examples/, and generated data for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from commands import Command
from harness import ROOT, fashion_mnist, settings

Arrays = dict[str, Any]
SOURCE_WORDS, TARGET_WORDS = 6000, 8000  # as many as occur twice in Multi30k
FIRST_WORD, START, END, PADDING = 4, 1, 0, 2


@dataclass(frozen=True)
class Workload:
    label: str
    config: str  # under examples/
    generate: Callable[[np.random.Generator, int], Arrays]
    batch: int
    rows: int
    peer_steps: int  # in one of PyTorch's samples; Etude's is an epoch
    speedup_target: float
    has_memory_target: bool = False
    most_rounds: int = 100  # few where a sample takes so long that noise averages out within it

    @property
    def name(self) -> str:
        return Path(self.config).stem


def images(random: np.random.Generator, rows: int, shape: tuple[int, ...], masks: bool = False) -> Arrays:
    pixels = random.integers(0, 256, (rows, *shape), dtype=np.uint8)
    if masks:
        return {"image": pixels, "mask": random.integers(0, 11, (rows, *shape[:2]), dtype=np.uint8)}
    return {"image": pixels, "label": np.arange(rows) % 10}


def signals(random: np.random.Generator, rows: int) -> Arrays:
    arrays = {f"signal_{n}": random.standard_normal((rows, 4000, 9), dtype=np.float32) for n in range(6)}
    return arrays | {"y": 10 * sum(signal[:, :100, 0].mean(axis=1) for signal in arrays.values())}


def sentences(random: np.random.Generator, rows: int) -> Arrays:
    """Padded ids. The lengths are like Multi30k's, and every word occurs twice."""
    lengths = random.gamma(10, 1.3, rows)
    arrays = {}
    for name, words in (("source", SOURCE_WORDS), ("target", TARGET_WORDS)):
        counts = (lengths + random.normal(0, 1.5, rows)).round().clip(4, 40).astype(int)
        common = np.minimum(random.zipf(1.2, counts.sum() - 2 * words), words) - 1
        ids = FIRST_WORD + random.permutation(np.concatenate([np.arange(2 * words) % words, common]))
        arrays[name] = np.full((rows, counts.max() + 2), PADDING)
        for row, part in zip(arrays[name], np.split(ids, counts.cumsum()[:-1]), strict=True):
            row[: len(part) + 2] = [START, *part, END]
    return arrays


CNN = Workload(
    "Small CNN, 28 x 28", "images/small_cnn.yaml", partial(images, shape=(28, 28, 1)), 128, 128 * 50, 25, 2
)
BRANCHES = Workload(
    "Six branches of 4,000 x 9", "signals/branches.yaml", signals, 64, 5000, 6, 1.5, most_rounds=3
)
RESNET = Workload(
    "ResNet-18, 224 x 224",
    "images/resnet.yaml",
    partial(images, shape=(224, 224, 3)),
    32,
    128,
    2,
    1.3,
    True,
    3,
)
frames = partial(images, shape=(360, 480, 3), masks=True)
SEGNET = Workload("SegNet, 360 x 480", "images/segnet.yaml", frames, 4, 8, 1, 1.3, True, 1)
LSTM = Workload("LSTM translation", "text/lstm_translation.yaml", sentences, 64, 1536, 24, 1.5)
TRANSFORMER = Workload(
    "Transformer translation", "text/transformer_translation.yaml", sentences, 64, 1536, 24, 1.5
)
WORKLOADS = (CNN, BRANCHES, RESNET, SEGNET, LSTM, TRANSFORMER)


def fashion_cnn() -> Command:
    """The small CNN on the 10,000 images of Fashion-MNIST's test file."""
    return [fashion_mnist()[1], "--target", "label", "-c", ROOT / "examples" / CNN.config]


def real_tokens(arrays: Arrays) -> int:
    """Of both sides: the words, and each sentence's end."""
    return sum(int((tokens != PADDING).sum()) - len(tokens) for tokens in arrays.values())


def write_texts(path: Path, arrays: Arrays) -> Path:
    columns = [
        [" ".join(f"w{word}" for word in row if word >= FIRST_WORD) for row in side]
        for side in arrays.values()
    ]
    path.write_text(
        "en,de\n" + "".join(f"{source},{target}\n" for source, target in zip(*columns, strict=True))
    )
    return path


@dataclass(frozen=True)
class Prepared:
    arrays: Path  # for PyTorch
    data: Path  # for Etude
    arguments: Command
    tokens: int  # 0 for images and signals


def prepare(workload: Workload, folder: Path) -> Prepared:
    """Etude trains for one epoch with Adam, as PyTorch does: no averaging and no augmentation."""
    arrays = workload.generate(np.random.default_rng(0), workload.rows)
    path = folder / f"{workload.name}.npz"
    np.savez(path, **arrays)
    is_text = "source" in arrays
    data = write_texts(path.with_suffix(".csv"), arrays) if is_text else path
    chosen = [
        "preprocessing.split.probabilities=[1, 0, 0]",
        "trainer.epochs=1",
        "trainer.learning_rate=0.001",
    ]
    chosen += ["trainer.optimizer={type: adam}", "trainer.weight_averaging=0"]
    if workload.has_memory_target:
        chosen += ["trainer.shards=1", "input_features.0.augmentation=false"]
    arguments: Command = [
        data,
        "-c",
        ROOT / "examples" / workload.config,
        "--target",
        "de" if is_text else list(arrays)[-1],
    ]
    arguments += settings(*chosen)
    return Prepared(path, data, arguments, real_tokens(arrays) if is_text else 0)
