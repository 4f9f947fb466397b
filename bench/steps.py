"""The time of a training step: Etude, its peers and the bare matrix products, in alternating rounds."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from harness import THREADS, Bench, BenchError, Json, run_json, say
from models import MODELS, Mlp, vector_input
from page import circumstances, table, verdict
from peer import Peer

PEER_NAMES = {"jax": "JAX", "torch": "PyTorch", "keras": "Keras"}
PEER_THREADS = {"jax": (1, THREADS), "torch": (1, THREADS), "keras": (THREADS,)}
FINALISTS = 2  # of a peer's variants go into the rounds, so that one noisy trial cannot drop its best
SECONDS_PER_SAMPLE = 1.5
FLOOR_TARGET = 0.85
BFLOAT16_TARGET = 1.5
INPUT_TARGET = 0.02


@dataclass(frozen=True)
class Data:
    arrays: Path
    training: Path
    validation: Path


@dataclass(frozen=True)
class Entry:
    """One way of one contender to take a step."""

    contender: str
    variant: str
    sample: Callable[[], float]


def generate(bench: Bench, model: Mlp) -> Data:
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
    return Data(
        arrays, training, bench.write(f"{model.name}-validation.csv", "".join(lines[: 1 + model.batch]))
    )


def train(bench: Bench, model: Mlp, data: Data, mixed: bool, epochs: int) -> Json:
    config = model.config([vector_input("x")], "y", epochs)
    config["trainer"]["use_mixed_precision"] = mixed
    arguments = [
        data.training,
        "--validation",
        data.validation,
        "-c",
        bench.write("step.yaml", json.dumps(config)),
    ]
    summary = bench.train([str(argument) for argument in arguments], {"ETUDE_BFLOAT16": ""})
    if (summary["parameters"], summary["steps"]) != (model.parameters, epochs * model.batches):
        raise BenchError(f"Etude did not train the {model.name} model as asked: {summary}")
    return summary


def step_seconds(summary: Json) -> float:
    seconds = sum(summary["seconds"][phase] for phase in ("input", "forward", "backward", "update"))
    return float(seconds / summary["steps"])


def epochs_for(model: Mlp, seconds_per_step: float) -> int:
    return max(1, round(SECONDS_PER_SAMPLE / (seconds_per_step * model.batches)))


def etude_entries(bench: Bench, model: Mlp, data: Data, input_shares: list[float]) -> list[Entry]:
    """Each float32 sample adds to `input_shares` how much of its steps went on input."""

    def sample(mixed: bool, epochs: int) -> float:
        summary = train(bench, model, data, mixed, epochs)
        if not mixed:
            input_shares.append(summary["seconds"]["input"] / summary["steps"] / step_seconds(summary))
        return step_seconds(summary)

    entries = []
    for contender, mixed in (("etude", False), ("bfloat16", True)):
        trial = train(bench, model, data, mixed, 1)
        if not mixed or trial["engine"]["precision"] == "bfloat16":
            epochs = epochs_for(model, step_seconds(trial))
            entries.append(Entry(contender, trial["engine"]["isa"], partial(sample, mixed, epochs)))
    return entries


def peer_entries(name: str, processes: list[Peer], model: Mlp, data: Data) -> list[Entry]:
    trials = []
    for peer in processes:
        for variant in peer.variants:
            timer = partial(peer.seconds_per_step, model, data.arrays, variant)
            seconds = timer(1)
            label = f"{variant}, {peer.threads} thread{'s' * (peer.threads > 1)}"
            say(f"  {model.name}, {PEER_NAMES[name]} ({label}): about {seconds * 1e6:,.0f} us")
            trials.append((seconds, Entry(name, label, partial(timer, epochs_for(model, seconds)))))
    return [entry for _, entry in sorted(trials, key=lambda trial: trial[0])[:FINALISTS]]


def floor_entry(bench: Bench, model: Mlp) -> Entry:
    sizes = [str(size) for size in (model.batch, *model.widths)]
    return Entry("floor", "oneDNN", lambda: run_json([bench.build / "floor", *sizes])["seconds"])


def run_rounds(bench: Bench, entries: dict[str, list[Entry]]) -> Json:
    """`seconds` is MODEL.CONTENDER.VARIANT, with a figure from each round."""
    seconds: Json = {model: {} for model in entries}
    peaks = []
    for number in range(bench.rounds):
        say(f"  round {number + 1} of {bench.rounds}")
        peaks.append(run_json([bench.build / "floor", "peak"]))
        for model, field in entries.items():
            for entry in field if number % 2 == 0 else reversed(field):
                variants = seconds[model].setdefault(entry.contender, {})
                variants.setdefault(entry.variant, []).append(entry.sample())
    return {"seconds": seconds, "peaks": peaks}


def measure(bench: Bench) -> Json:
    with ExitStack() as stack:
        peers = {
            name: [stack.enter_context(closing(Peer(bench, name, threads))) for threads in PEER_THREADS[name]]
            for name in bench.peers
        }
        entries = {}
        shares: dict[str, list[float]] = {model.name: [] for model in MODELS}
        for model in MODELS:
            data = generate(bench, model)
            entries[model.name] = etude_entries(bench, model, data, shares[model.name])
            entries[model.name].append(floor_entry(bench, model))
            for name, processes in peers.items():
                entries[model.name] += peer_entries(name, processes, model, data)
        results = run_rounds(bench, entries)
        results["input_shares"] = shares
    versions = [f"oneDNN {results['peaks'][0]['onednn']}", *(group[0].version for group in peers.values())]
    return results | {"peers": bench.peers, "circumstances": circumstances(bench, versions)}


def best_variant(results: Json, model: Mlp, contender: str) -> tuple[str, list[float]]:
    variants: dict[str, list[float]] = results["seconds"][model.name][contender]
    return min(variants.items(), key=lambda item: median(item[1]))


def best(results: Json, model: Mlp, contender: str) -> float:
    return median(best_variant(results, model, contender)[1])


def timing_cell(results: Json, model: Mlp, contender: str) -> str:
    variant, samples = best_variant(results, model, contender)
    return f"{median(samples) * 1e6:,.0f} ({min(samples) * 1e6:,.0f} to {max(samples) * 1e6:,.0f}; {variant})"


def peers_row(results: Json, model: Mlp) -> list[str]:
    speedup = min(best(results, model, peer) for peer in results["peers"]) / best(results, model, "etude")
    return [
        f"{model.name}: {'-'.join(map(str, model.widths))}, batch {model.batch}",
        *(timing_cell(results, model, contender) for contender in ("etude", *results["peers"])),
        f"{speedup:.2f}",
        verdict(f"{model.speedup_target}", speedup >= model.speedup_target),
    ]


def floor_row(results: Json, model: Mlp, peak: float) -> list[str]:
    step, floor = best(results, model, "etude"), best(results, model, "floor")
    target = verdict(f"{FLOOR_TARGET:.0%}", floor / step >= FLOOR_TARGET) if model.compute_bound else "none"
    rate = model.flops / step
    return [
        model.name,
        f"{floor * 1e6:,.0f}",
        f"{floor / step:.0%}",
        target,
        f"{rate / 1e9:.0f}",
        f"{rate / peak:.0%}",
    ]


def bfloat16_row(results: Json, model: Mlp) -> list[str]:
    target = f"{BFLOAT16_TARGET}"
    if "bfloat16" not in results["seconds"][model.name]:
        return [model.name, "cannot be measured: this processor has no bfloat16", "", f"{target}: not shown"]
    speedup = best(results, model, "etude") / best(results, model, "bfloat16")
    cell = timing_cell(results, model, "bfloat16")
    return [model.name, cell, f"{speedup:.2f}", verdict(target, speedup >= BFLOAT16_TARGET)]


def input_row(results: Json, model: Mlp) -> list[str]:
    share = median(results["input_shares"][model.name])
    return [model.name, f"{share:.1%}", verdict(f"under {INPUT_TARGET:.0%}", share < INPUT_TARGET)]


def render(results: Json) -> str:
    peaks = results["peaks"]
    one, two = (median(peak[key] for peak in peaks) for key in ("one_core_flops", "two_core_flops"))
    names = [PEER_NAMES[peer] for peer in results["peers"]]
    parts = [
        results["circumstances"],
        f"Microseconds per float32 step: the median of {len(peaks)} rounds (their range; the variant).",
        table(
            ["Model", "Etude", *names, "Times the fastest peer's speed", "Target"],
            (peers_row(results, model) for model in MODELS),
        ),
        f"The multiply-add peak was {one / 1e9:.0f} GFLOP/s on one core and {two / 1e9:.0f} on two.",
        table(
            [
                "Model",
                "Bare products (microseconds)",
                "Step's share of their speed",
                "Target",
                "GFLOP/s",
                "Of peak",
            ],
            (floor_row(results, model, two) for model in MODELS),
        ),
        table(
            ["Model", "bfloat16 step (microseconds)", "Times float32's speed", "Target"],
            (bfloat16_row(results, model) for model in MODELS if model.compute_bound),
        ),
        table(
            ["Model", "Share of a step spent waiting for input", "Target"],
            (input_row(results, model) for model in MODELS),
        ),
    ]
    return "\n\n".join(parts)


PARTS = {"steps": (measure, render)}
