"""The MLPs that are timed: ReLU, softmax cross-entropy, Adam at a constant rate."""

import itertools
from dataclasses import dataclass

from harness import Json


@dataclass(frozen=True)
class Mlp:
    name: str
    widths: tuple[int, ...]
    batch: int
    batches: int  # in an epoch of generated data
    speedup_target: float  # over the fastest peer
    compute_bound: bool  # whether the targets for the bare products and for bfloat16 apply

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
