"""Convolutional, recurrent and attention networks beside PyTorch: steps, memory, input and generation."""

import math
import operator
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

from commands import BenchError, Command, Json, alternate, say, timed
from harness import MIB, ROOT, THREADS, Bench, Part, dataset, input_share, read_csv, settings, step_seconds
from page import Block, Rate, Row, Table, at_least, at_most
from peer import Peer
from workloads import TARGET_WORDS, TRANSFORMER, WORKLOADS, Workload, prepare

MODES = ("eager", "compiled")
KEPT = {mode: f"{mode}, heap kept" for mode in MODES}
VARIANTS = (*MODES, *KEPT.values())
CLOSE = 1.15  # a variant whose trial is slower than the best by more than this is out
MEMORY_TARGET = 0.6
INPUT_TARGET = 0.05
GENERATION_TARGET = 3
GENERATED_TOKENS = 16
GENERATION_BATCHES = {1: 128, 32: 768, 512: 1536}  # the sentences timed at each size

# ---- A race ----


def race(bench: Bench, request: Json, ours: Callable[[], Json], rounds: int) -> Json:
    """Each contender's samples. A variant's first is its trial, and its only one on the default heap."""
    with ExitStack() as stack:
        samples, samplers = {}, {"etude": ours}
        for mode in MODES:
            peer = stack.enter_context(Peer(bench, "torch", "torch_networks.py", THREADS))
            samples[mode] = [peer.ask(request | {"variant": mode, "keep_heap": False})]
            samplers[KEPT[mode]] = partial(peer.ask, request | {"variant": mode, "keep_heap": True})
        samples |= alternate(samplers, 1)
        say("    " + "; ".join(f"{name} {taken[0]['seconds']:.2f} s" for name, taken in samples.items()))
        best = min(samples[name][0]["seconds"] for name in KEPT.values())
        beaten = [name for name in KEPT.values() if samples[name][0]["seconds"] > CLOSE * best]
        finalists = {name: sampler for name, sampler in samplers.items() if name not in beaten}
        for name, taken in alternate(finalists, rounds - 1).items():
            samples[name] += taken
        return {"samples": samples, "version": peer.version}


def middle(result: Json, name: str, key: str = "seconds") -> float:
    return float(median(sample[key] for sample in result["samples"][name]))


def compare(result: Json, figure: Callable[[float], float], subject: str, target: float) -> Row:
    """`figure` is what to show for a sample's seconds."""

    def cell(name: str) -> str:
        figures = [figure(sample["seconds"]) for sample in result["samples"][name]]
        spread = f" ({min(figures):,.0f} to {max(figures):,.0f})" if len(figures) > 1 else ""
        return f"{figure(middle(result, name)):,.0f}{spread}"

    speedup = min(middle(result, name) for name in VARIANTS) / middle(result, "etude")
    return [*map(cell, ("etude", *VARIANTS)), at_least(f"{subject}, times PyTorch's speed", speedup, target)]


SPEED_HEADER = ["Etude", *(f"PyTorch, {name}" for name in VARIANTS), "Times the best's speed"]

# ---- Training ----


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
            "flop_rate": summary["flop_rate"],
        }

    request = {"network": workload.name, "data": str(prepared.arrays), "batch": workload.batch}
    request |= {"steps": workload.peer_steps, "warm_up": workload.peer_steps if prepared.tokens else 1}
    result = race(bench, request, ours, min(bench.rounds, workload.most_rounds))
    prepared.arrays.unlink()
    sizes = [taken[0]["parameters"] for taken in result["samples"].values()]
    if not math.isclose(min(sizes), max(sizes), rel_tol=1e-3):  # PyTorch's LSTM has each bias twice
        raise BenchError(f"the models of {workload.label} differ: {sizes} parameters")
    return result | {"tokens": prepared.tokens}


def measure_input(bench: Bench) -> float:
    say("  ResNet-18 from JPEG files")
    arguments: Command = [dataset("flowers/train"), "-c", ROOT / "examples/images/resnet.yaml"]
    arguments += settings("input_features.image.preprocessing.in_memory=false", "trainer.epochs=2")
    return input_share(bench.train(arguments))


def measure(bench: Bench) -> Json:
    races = {workload.name: measure_workload(bench, workload) for workload in WORKLOADS}
    return {"races": races, "input": measure_input(bench), "versions": [races[WORKLOADS[0].name]["version"]]}


def step_row(workload: Workload, result: Json) -> Row:
    def figure(seconds: float) -> float:
        return result["tokens"] / seconds if result["tokens"] else 1e3 * seconds / workload.peer_steps

    unit = "real tokens a second" if result["tokens"] else "ms a step"
    cells = compare(result, figure, f"{workload.label}: training", workload.speedup_target)
    return [f"{workload.label}, batch {workload.batch}: {unit}", *cells]


def memory_row(workload: Workload, result: Json) -> Row:
    ours, *theirs = (middle(result, name, "peak_bytes") for name in ("etude", *MODES))
    subject = f"{workload.label}: peak memory, of PyTorch's"
    share = at_most(subject, ours / min(theirs), MEMORY_TARGET, "{:.0%}")
    return [workload.label, *(f"{peak / MIB:,.0f}" for peak in (ours, *theirs)), share]


def render(results: Json) -> list[Block]:
    races = [(workload, results["races"][workload.name]) for workload in WORKLOADS]
    subject = "ResNet-18 from augmented JPEG files"
    waiting = at_most(f"{subject}: share spent on input", results["input"], INPUT_TARGET, "{:.1%}")
    return [
        Table(["Median (range)", *SPEED_HEADER], (step_row(*each) for each in races)),
        Table(
            ["Peak resident memory (MiB)", *SPEED_HEADER[:3], "Of the smaller"],
            (memory_row(workload, result) for workload, result in races if workload.has_memory_target),
        ),
        Table(["Model", "Share of a step spent waiting for input"], [[subject, waiting]]),
        *(Rate(workload.label, middle(result, "etude", "flop_rate")) for workload, result in races),
    ]


# ---- Generation ----


def generation_flops(source_tokens: int, generated_tokens: int) -> int:
    """Of the products with the transformer's weights: two layers of 256 and 512 on each side."""
    square, feed = 256 * 256, 2 * 256 * 512
    per_source = 2 * (4 * square + feed) + 2 * 2 * square
    per_generated = 2 * (6 * square + feed) + 256 * TARGET_WORDS
    return 2 * (source_tokens * per_source + generated_tokens * per_generated)


def measure_generation(bench: Bench) -> Json:
    prepared = prepare(TRANSFORMER, bench.work)
    decoder = "output_features.de.decoder"
    untrained = settings(
        "trainer.learning_rate=0",
        "trainer.train_steps=1",
        f"{decoder}.beam_width=1",
        f"{decoder}.max_sequence_length={GENERATED_TOKENS}",
    )
    header, *lines = prepared.data.read_text().splitlines(keepends=True)

    def ours(rows: int) -> Json:
        done = timed(bench.predict_command(bench.write("sources.csv", "".join([header, *lines[:rows]]))))
        tokens = sum(len(row["de_predictions"].split()) for row in read_csv(done.output))
        sources = sum(len(line.partition(",")[0].split()) + 2 for line in lines[:rows])
        return {
            "seconds": done.seconds * rows * GENERATED_TOKENS / tokens,
            "flop_rate": generation_flops(sources, tokens) / done.seconds,
        }

    races = {}
    for batch, rows in GENERATION_BATCHES.items():
        say(f"  batches of {batch}")
        bench.train([*prepared.arguments, *untrained, *settings(f"trainer.eval_batch_size={batch}")])
        request = {"network": TRANSFORMER.name, "data": str(prepared.arrays), "batch": batch}
        request |= {"tokens": GENERATED_TOKENS, "steps": rows // batch, "warm_up": rows // batch}
        races[str(batch)] = race(bench, request, partial(ours, rows), bench.rounds)
    return {"races": races, "versions": [races[str(batch)]["version"]]}


def render_generation(results: Json) -> list[Block]:
    rows: list[Row] = []
    rates = []
    for batch, sentences in GENERATION_BATCHES.items():
        result, label = results["races"][str(batch)], f"{batch} sentence{'s' * (batch > 1)} at a time"
        speed = partial(operator.truediv, sentences * GENERATED_TOKENS)
        rows.append([label, *compare(result, speed, f"Generating {label}", GENERATION_TARGET)])
        rates.append(Rate(f"Generating {label}", middle(result, "etude", "flop_rate")))
    return [Table(["Tokens a second: median (range)", *SPEED_HEADER], rows), *rates]


PARTS = {
    "networks": Part(measure, render, has_bfloat16=True),
    "generation": Part(measure_generation, render_generation),
}
