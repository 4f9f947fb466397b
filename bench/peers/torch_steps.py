"""PyTorch with fused Adam and flushed denormals, eager or compiled."""

import itertools
import time

import torch

from serve import Inputs, Labels, Trainer, limit_cores, serve
from torch_tuned import set_up


def build(widths: list[int], x: Inputs, y: Labels, variant: str) -> Trainer:
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU(inplace=True)]
    model = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
    batches = list(zip(torch.from_numpy(x), torch.from_numpy(y).long(), strict=True))

    def eager_loss(rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(rows), labels)

    loss = torch.compile(eager_loss, dynamic=False) if variant == "compiled" else eager_loss

    def train(epochs: int) -> float:
        start = time.perf_counter()
        for rows, labels in batches * epochs:
            optimizer.zero_grad()
            loss(rows, labels).backward()
            optimizer.step()
        return time.perf_counter() - start

    return train


if __name__ == "__main__":
    set_up(limit_cores())
    serve(f"PyTorch {torch.__version__}", ["eager", "compiled"], build)
