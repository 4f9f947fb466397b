"""Convolutional, recurrent and attention networks beside PyTorch: steps, memory, input and generation."""

import csv
import io
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from harness import ROOT, THREADS, Bench, BenchError, Command, Json, dataset, run, say, settings
from page import circumstances, table, verdict
from peer import Peer
from steps import step_seconds
from workloads import WORKLOADS, Workload, prepare

VARIANTS = ("eager", "compiled")
CLOSE = 1.15  # a variant whose trial is slower than the best by more than this is out
MEMORY_TARGET = 0.6
INPUT_TARGET = 0.05
GENERATION_TARGET = 3
GENERATED_TOKENS = 16
GENERATION_BATCHES = {1: 128, 32: 768, 512: 1536}  # the sentences timed at each size


def race(bench: Bench, request: Json, ours: Callable[[], Json]) -> Json:
    """Each contender's samples, in alternating rounds. PyTorch's first sample is its trial."""
    with ExitStack() as stack:
        peers = {
            name: stack.enter_context(closing(Peer(bench, "torch", THREADS, "networks"))) for name in VARIANTS
        }
        samplers = {name: partial(peer.ask, request | {"variant": name}) for name, peer in peers.items()}
        samples = {name: [sample()] for name, sample in samplers.items()} | {"etude": [ours()]}
        say("    " + ", ".join(f"{name} {taken[0]['seconds']:.2f} s" for name, taken in samples.items()))
        best = min(samples[name][0]["seconds"] for name in VARIANTS)
        field: dict[str, Callable[[], Json]] = {"etude": ours}
        field |= {name: samplers[name] for name in VARIANTS if samples[name][0]["seconds"] <= CLOSE * best}
        for number in range(1, bench.rounds):
            for name in field if number % 2 == 0 else reversed(field):
                samples[name].append(field[name]())
        return {"samples": samples, "version": peers["eager"].version}


def measure_workload(bench: Bench, workload: Workload) -> Json:
    say(f"  {workload.label}")
    prepared = prepare(workload, bench.work)

    def ours() -> Json:
        summary = bench.train(prepared.arguments)
        seconds = step_seconds(summary) * summary["steps"] * workload.batch / workload.rows
        return {
            "seconds": seconds * workload.peer_steps,
            "parameters": summary["parameters"],
            "peak_bytes": summary["memory"]["peak_bytes"],
        }

    request = {"network": workload.name, "data": str(prepared.arrays), "batch": workload.batch}
    request |= {
        "steps": workload.peer_steps,
        "batches": workload.peer_steps,
        "warm_up": workload.peer_steps if prepared.tokens else 1,
    }
    result = race(bench, request, ours)
    prepared.arrays.unlink()
    sizes = [taken[0]["parameters"] for taken in result["samples"].values()]
    if not math.isclose(min(sizes), max(sizes), rel_tol=1e-3):  # PyTorch's LSTM has each bias twice
        raise BenchError(f"the models of {workload.label} differ: {sizes} parameters")
    return result | {"tokens": prepared.tokens}


def input_share(bench: Bench) -> float:
    say("  ResNet-18 from JPEG files")
    arguments: Command = [dataset("flowers/train"), "-c", ROOT / "examples/images/resnet.yaml"]
    arguments += settings("input_features.image.preprocessing.in_memory=false", "trainer.epochs=2")
    summary = bench.train(arguments)
    return float(summary["seconds"]["input"] / summary["steps"] / step_seconds(summary))


def measure(bench: Bench) -> Json:
    races = {workload.name: measure_workload(bench, workload) for workload in WORKLOADS}
    version = races[WORKLOADS[0].name]["version"]
    return {"races": races, "input": input_share(bench), "circumstances": circumstances(bench, [version])}


def compare(result: Json, cell: Callable[[float], str], target: float) -> list[str]:
    """`cell` shows a sample's seconds."""
    seconds = {name: [sample["seconds"] for sample in taken] for name, taken in result["samples"].items()}
    speedup = min(median(seconds[name]) for name in VARIANTS) / median(seconds["etude"])

    def shown(name: str) -> str:
        ends = sorted((cell(min(seconds[name])), cell(max(seconds[name]))), key=lambda end: (len(end), end))
        return cell(median(seconds[name])) + (f" ({' to '.join(ends)})" if len(seconds[name]) > 1 else "")

    return [*map(shown, ("etude", *VARIANTS)), f"{speedup:.2f}", verdict(f"{target}", speedup >= target)]


def step_row(workload: Workload, result: Json) -> list[str]:
    def cell(seconds: float) -> str:
        return (
            f"{result['tokens'] / seconds if result['tokens'] else 1e3 * seconds / workload.peer_steps:,.0f}"
        )

    unit = "real tokens a second" if result["tokens"] else "ms a step"
    return [
        f"{workload.label}, batch {workload.batch}: {unit}",
        *compare(result, cell, workload.speedup_target),
    ]


def memory_row(workload: Workload, result: Json) -> list[str]:
    peaks = {name: taken[0]["peak_bytes"] for name, taken in result["samples"].items()}
    share = peaks["etude"] / min(peaks[name] for name in VARIANTS)
    figures = (f"{peaks[name] / 2**20:,.0f}" for name in ("etude", *VARIANTS))
    return [workload.label, *figures, f"{share:.0%}", verdict(f"{MEMORY_TARGET:.0%}", share <= MEMORY_TARGET)]


CONTENDERS = ["Etude", "PyTorch, eager", "PyTorch, compiled"]
SPEED_HEADER = [*CONTENDERS, "Times the better's speed", "Target"]


def render(results: Json) -> str:
    races, share = results["races"], results["input"]
    parts = [
        results["circumstances"],
        table(["Median (range)", *SPEED_HEADER], (step_row(each, races[each.name]) for each in WORKLOADS)),
        table(
            ["Peak resident memory (MiB)", *CONTENDERS, "Of the smaller", "Target"],
            (memory_row(each, races[each.name]) for each in WORKLOADS if each.has_memory_target),
        ),
        table(
            ["Input", "Share of a step spent waiting for it", "Target"],
            [
                [
                    "ResNet-18, augmented JPEG files",
                    f"{share:.1%}",
                    verdict(f"under {INPUT_TARGET:.0%}", share < INPUT_TARGET),
                ]
            ],
        ),
    ]
    return "\n\n".join(parts)


def measure_generation(bench: Bench) -> Json:
    workload = WORKLOADS[-1]
    prepared = prepare(workload, bench.work)
    decoder = "output_features.de.decoder"
    untrained = settings(
        "trainer.learning_rate=0",
        "trainer.train_steps=1",
        f"{decoder}.beam_width=1",
        f"{decoder}.max_sequence_length={GENERATED_TOKENS}",
    )
    lines = prepared.data.read_text().splitlines(keepends=True)

    def ours(rows: int) -> Json:
        command: Command = [
            bench.etude,
            "predict",
            bench.run_folder,
            bench.write("sources.csv", "".join(lines[: rows + 1])),
        ]
        command += ["--threads", str(THREADS), "--quiet"]
        start = time.perf_counter()
        output = run(command, {"ETUDE_CACHE": str(bench.work / "cache")})
        seconds = time.perf_counter() - start
        tokens = sum(len(row["de_predictions"].split()) for row in csv.DictReader(io.StringIO(output)))
        return {"seconds": seconds * rows * GENERATED_TOKENS / tokens}

    races = {}
    for batch, rows in GENERATION_BATCHES.items():
        say(f"  batches of {batch}")
        bench.train([*prepared.arguments, *untrained, *settings(f"trainer.eval_batch_size={batch}")])
        request = {
            "network": workload.name,
            "data": str(prepared.arrays),
            "batch": batch,
            "tokens": GENERATED_TOKENS,
        }
        races[str(batch)] = race(
            bench, request | {"steps": rows // batch, "warm_up": rows // batch}, partial(ours, rows)
        )
    return {"races": races, "circumstances": circumstances(bench, [races["1"]["version"]])}


def render_generation(results: Json) -> str:
    def row(batch: int, rows: int) -> list[str]:
        cells = compare(
            results["races"][str(batch)],
            lambda seconds: f"{rows * GENERATED_TOKENS / seconds:,.0f}",
            GENERATION_TARGET,
        )
        return [f"{batch} sentence{'s' * (batch > 1)} at a time", *cells]

    rows = (row(*item) for item in GENERATION_BATCHES.items())
    return f"{results['circumstances']}\n\n{table(['Tokens a second: median (range)', *SPEED_HEADER], rows)}"


PARTS = {"networks": (measure, render), "generation": (measure_generation, render_generation)}
