"""The MLPs that are timed, and their generated rows: ReLU, softmax cross-entropy, Adam at a constant rate."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from commands import Command, Json
from harness import Bench, settings


@dataclass(frozen=True)
class Mlp:
    name: str
    widths: tuple[int, ...]
    batch: int
    batches: int  # in an epoch of generated data
    speedup_target: float  # over the fastest peer
    compute_bound: bool  # whether the targets for the bare products and for bfloat16 apply

    @property
    def label(self) -> str:
        return f"{self.name.capitalize()} MLP, {'-'.join(map(str, self.widths))}"

    @property
    def parameters(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.widths))

    @property
    def flops(self) -> int:
        """Of a step's matrix products: three to a layer, but the first needs no gradient of its input."""
        sizes = [inputs * outputs for inputs, outputs in itertools.pairwise(self.widths)]
        return 2 * self.batch * (3 * sum(sizes) - sizes[0])

    def config(self, inputs: list[Json], target: str, epochs: int) -> Json:
        return {
            "input_features": inputs,
            "output_features": [{"name": target, "type": "category"}],
            "combiner": {
                "type": "concat",
                "fc_layers": [{"output_size": size} for size in self.widths[1:-1]],
            },
            "trainer": {
                "epochs": epochs,
                "batch_size": self.batch,
                "learning_rate": 0.001,
                "optimizer": {"type": "adam"},
                "early_stop": -1,
            },
        }


def vector_input(name: str) -> Json:
    return {"name": name, "type": "vector", "encoder": {"type": "passthrough"}}


SMALL = Mlp("small", (108, 128, 128, 2), 128, 128, 2.5, compute_bound=False)
MEDIUM = Mlp("medium", (784, 512, 256, 10), 128, 64, 1.3, compute_bound=True)
WIDE = Mlp("wide", (21, 2000, 1000, 2), 256, 16, 1.15, compute_bound=True)
MODELS = (SMALL, MEDIUM, WIDE)


@dataclass(frozen=True)
class Rows:
    arrays: Path  # for the peers
    arguments: Command  # for one epoch of Etude


def generate(bench: Bench, model: Mlp) -> Rows:
    """Normal inputs, labelled by a noisy linear rule. Every contender gets the same rows."""
    random = np.random.default_rng(0)
    width, classes = model.widths[0], model.widths[-1]
    x = random.standard_normal((model.batches * model.batch, width)).round(2)
    scores = x @ random.standard_normal((width, classes)) / math.sqrt(width)
    y = (scores + random.standard_normal(scores.shape)).argmax(axis=1)
    arrays = bench.work / f"{model.name}.npz"
    shape = (model.batches, model.batch)
    np.savez(arrays, x=x.astype(np.float32).reshape(*shape, width), y=y.astype(np.int32).reshape(shape))
    lines = ["x,y\n"]
    lines += [f"{' '.join(map(str, row))},c{label}\n" for row, label in zip(x.tolist(), y, strict=True)]
    training = bench.write(f"{model.name}.csv", "".join(lines))
    validation = bench.write(f"{model.name}-validation.csv", "".join(lines[: 1 + model.batch]))
    config = bench.config(model.config([vector_input("x")], "y", 1), model.name)
    return Rows(arrays, [training, "--validation", validation, *config])


def mlp_task(bench: Bench, model: Mlp, epochs: int) -> Command:
    return [*generate(bench, model).arguments, *settings(f"trainer.epochs={epochs}")]
