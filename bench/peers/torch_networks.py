"""Times one network in PyTorch, eager or compiled, on batches that are ready in memory."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import torch_convolutional as convolutional
import torch_translators as translators
from heap import keep_heap, peak_bytes
from serve import answer_requests, limit_cores
from torch_tuned import precision, set_up

Request = dict[str, Any]
Batch = tuple[list[Tensor], Tensor]  # the inputs and the targets
Work = tuple[nn.Module, list[Batch], Callable[[Tensor, Tensor], Tensor]]
VARIANTS = ("eager", "compiled")


def channels_last(array: Any) -> Tensor:
    """From [rows, height, width, channels], without moving a value."""
    return torch.from_numpy(array).float().permute(0, 3, 1, 2)


def image_work(request: Request, data: Any) -> Work:
    build = {
        "small_cnn": convolutional.small_cnn,
        "resnet": convolutional.resnet18,
        "segnet": convolutional.SegNet,
    }
    rows = slice(request["batch"] * request["steps"])
    targets = torch.from_numpy(data["mask" if "mask" in data else "label"]).long()
    model = build[request["network"]](int(targets.max()) + 1).to(memory_format=torch.channels_last)
    pairs = zip(
        (channels_last(data["image"][rows]) / 255).split(request["batch"]),
        targets[rows].split(request["batch"]),
        strict=True,
    )
    return model, [([images], labels) for images, labels in pairs], functional.cross_entropy


def signal_work(request: Request, data: Any) -> Work:
    rows = slice(request["batch"] * request["steps"])
    signals = [channels_last(data[name][rows, None].copy()) for name in data if name != "y"]
    model = convolutional.Branches(len(signals), signals[0].shape[3], signals[0].shape[1])
    columns = [*signals, torch.from_numpy(data["y"][rows, None]).float()]
    batches = zip(*(column.split(request["batch"]) for column in columns), strict=True)
    return (
        model.to(memory_format=torch.channels_last),
        [(inputs, y) for *inputs, y in batches],
        functional.mse_loss,
    )


def trimmed(tokens: Tensor) -> Tensor:
    return tokens[:, : int((tokens != translators.PADDING).sum(1).max())]


def text_work(request: Request, data: Any) -> Work:
    """The rows are sorted by length, so that a batch has next to no padding."""
    source, target = torch.from_numpy(data["source"]), torch.from_numpy(data["target"])
    lengths = [(tokens != translators.PADDING).sum(1) for tokens in (source, target)]
    sizes = int(source.max()) + 1, int(target.max()) + 1
    recurrent = request["network"] == "lstm_translation"
    model = translators.Recurrent(*sizes) if recurrent else translators.Transformer(*sizes, source.shape[1])
    batches = []
    for rows in (lengths[0] * 1000 + lengths[1]).argsort().split(request["batch"]):
        tokens = trimmed(target[rows])
        wanted = (tokens[:, 1:] != translators.PADDING).flatten().nonzero()[:, 0]
        batches.append(
            ([trimmed(source[rows]), tokens[:, :-1].contiguous(), wanted], tokens[:, 1:].flatten()[wanted])
        )
    return (
        model,
        batches,
        lambda scores, tokens: functional.cross_entropy(scores, tokens, label_smoothing=0.1),
    )


def training(request: Request, work: Work) -> Callable[[int], None]:
    model, batches, criterion = work
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)

    def eager_loss(inputs: list[Tensor], targets: Tensor) -> Tensor:
        return criterion(model(*inputs), targets)

    varies = request["network"].endswith("translation")
    loss = torch.compile(eager_loss, dynamic=varies) if request["variant"] == "compiled" else eager_loss

    def train(steps: int) -> None:
        for inputs, targets in itertools.islice(itertools.cycle(batches), steps):
            optimizer.zero_grad()
            with precision():
                value = loss(inputs, targets)
            value.backward()
            optimizer.step()

    return train


def generation(request: Request, work: Work) -> Callable[[int], None]:
    model, batches, _ = work
    model.eval()
    if request["variant"] == "compiled":
        model.next_tokens = torch.compile(model.next_tokens, dynamic=True)

    def generate(count: int) -> None:
        with torch.no_grad():
            for inputs, _ in batches[:: len(batches) // count][:count]:
                model.generate(inputs[0], request["tokens"])

    return generate


def main() -> None:
    set_up(limit_cores())
    ready: list[tuple[Callable[[int], None], int]] = []
    is_kept = False

    def answer(request: Request) -> Request:
        """The first request decides the work, and warms it up. One more step grows a heap that is kept."""
        nonlocal is_kept
        if not ready:
            data = np.load(request["data"])
            work = (image_work if "image" in data else text_work if "source" in data else signal_work)(
                request, data
            )
            run = (generation if "tokens" in request else training)(request, work)
            run(request["warm_up"])
            ready.append((run, sum(parameter.numel() for parameter in work[0].parameters())))
        run, parameters = ready[0]
        if request["keep_heap"] and not is_kept:
            is_kept = True
            keep_heap()
            run(1)
        start = time.perf_counter()
        run(request["steps"])
        return {"seconds": time.perf_counter() - start, "parameters": parameters, "peak_bytes": peak_bytes()}

    answer_requests(f"PyTorch {torch.__version__}", VARIANTS, answer)


if __name__ == "__main__":
    main()
