"""PyTorch set up at its best, and the loop that fine-tunes a model of transformers."""

import os
import time
from typing import Any

import torch

from heap import keep_heap, peak_bytes


def set_up(threads: int) -> None:
    torch.set_flush_denormal(True)  # first, so that the worker threads inherit it
    torch.set_num_threads(threads)
    torch.manual_seed(0)


def precision() -> Any:
    """The context of a forward pass."""
    return torch.autocast("cpu", torch.bfloat16, enabled="ETUDE_BENCH_AUTOCAST" in os.environ)


def take_steps(model: torch.nn.Module, batches: list[dict[str, Any]], rate: float) -> list[float]:
    """The losses, with a fresh fused AdamW."""
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=rate, fused=True)
    losses = []
    for batch in batches:
        with precision():
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def time_steps(model: torch.nn.Module, batches: list[dict[str, Any]], rate: float) -> dict[str, float]:
    """Memory is that of two steps on the largest batch and the default heap, and time that of all batches on
    the kept one. Steps at a rate of zero leave the weights alone."""
    largest = max(batches, key=lambda batch: batch["input_ids"].numel())
    take_steps(model, [largest, largest], 0)
    peak = peak_bytes()
    keep_heap()
    take_steps(model, [largest], 0)
    start = time.perf_counter()
    take_steps(model, batches, rate)
    return {"seconds_per_step": (time.perf_counter() - start) / len(batches), "peak_bytes": peak}
