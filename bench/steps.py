"""The time of a training step: Etude, its peers and the bare matrix products, in alternating rounds."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

from commands import BenchError, Json, alternate, run_json, say
from harness import THREADS, Bench, Part, input_share, settings, step_seconds
from models import MODELS, Mlp, Rows, generate
from page import Block, Goal, Rate, Row, Table, at_least, at_most
from peer import Peer

PEER_NAMES = {"jax": "JAX", "torch": "PyTorch", "keras": "Keras"}
PEER_THREADS = {"jax": (1, THREADS), "torch": (1, THREADS), "keras": (THREADS,)}
FINALISTS = 2  # of a peer's variants go into the rounds, so that one noisy trial cannot drop its best
SECONDS_PER_SAMPLE = 1.5
FLOOR_TARGET = 0.85
BFLOAT16_TARGET = 1.5
INPUT_TARGET = 0.02

Samplers = dict[tuple[str, str], Callable[[], Json]]  # by contender and variant; a sample has `seconds`


def epochs_for(model: Mlp, seconds_per_step: float) -> int:
    return max(1, round(SECONDS_PER_SAMPLE / (seconds_per_step * model.batches)))


def etude_samplers(bench: Bench, model: Mlp, rows: Rows) -> Samplers:
    def sample(mixed: str, epochs: int) -> Json:
        chosen = settings(f"trainer.use_mixed_precision={mixed}", f"trainer.epochs={epochs}")
        summary = bench.train([*rows.arguments, *chosen])
        if (summary["parameters"], summary["steps"]) != (model.parameters, epochs * model.batches):
            raise BenchError(f"Etude did not train the {model.name} model as asked: {summary}")
        return {"seconds": step_seconds(summary), "input": input_share(summary)} | dict(summary["engine"])

    samplers: Samplers = {}
    for precision, mixed in (("float32", "false"), ("bfloat16", "true")):
        trial = sample(mixed, 1)
        if trial["precision"] == precision:
            samplers[precision, trial["isa"]] = partial(sample, mixed, epochs_for(model, trial["seconds"]))
    return samplers


def peer_samplers(name: str, processes: list[Peer], model: Mlp, rows: Rows) -> Samplers:
    def sample(peer: Peer, variant: str, epochs: int) -> Json:
        request = {"data": str(rows.arrays), "widths": model.widths, "variant": variant, "epochs": epochs}
        return {"seconds": peer.ask(request)["seconds"] / (epochs * model.batches)}

    trials = []
    for peer in processes:
        for variant in peer.variants:
            seconds = sample(peer, variant, 1)["seconds"]
            label = f"{variant}, {peer.threads} thread{'s' * (peer.threads > 1)}"
            say(f"  {model.name}, {PEER_NAMES[name]} ({label}): about {seconds * 1e6:,.0f} us")
            trials.append((seconds, label, partial(sample, peer, variant, epochs_for(model, seconds))))
    return {(name, label): sampler for _, label, sampler in sorted(trials)[:FINALISTS]}


def race(bench: Bench, model: Mlp, peers: dict[str, list[Peer]]) -> Json:
    """CONTENDER.VARIANT, with a sample from each round."""
    rows = generate(bench, model)
    samplers = etude_samplers(bench, model, rows)
    sizes = map(str, (model.batch, *model.widths))
    samplers["floor", "oneDNN"] = partial(run_json, [bench.build / "floor", *sizes])
    for name, processes in peers.items():
        samplers |= peer_samplers(name, processes, model, rows)
    samples: Json = {}
    for (contender, variant), taken in alternate(samplers, bench.rounds).items():
        samples.setdefault(contender, {})[variant] = taken
    return samples


def measure(bench: Bench) -> Json:
    with ExitStack() as stack:
        peers = {
            name: [stack.enter_context(Peer(bench, name, f"{name}_steps.py", n)) for n in PEER_THREADS[name]]
            for name in bench.peers
        }
        races = {model.name: race(bench, model, peers) for model in MODELS}
    onednn = f"oneDNN {run_json([bench.build / 'floor', 'peak'])['onednn']}"
    versions = [onednn, *(group[0].version for group in peers.values())]
    return {"races": races, "peers": bench.peers, "versions": versions}


def best_variant(variants: Json) -> tuple[str, list[float]]:
    seconds = {variant: [sample["seconds"] for sample in taken] for variant, taken in variants.items()}
    return min(seconds.items(), key=lambda item: median(item[1]))


def best(variants: Json) -> float:
    return median(best_variant(variants)[1])


def timing_cell(variants: Json) -> str:
    variant, samples = best_variant(variants)
    return f"{median(samples) * 1e6:,.0f} ({min(samples) * 1e6:,.0f} to {max(samples) * 1e6:,.0f}; {variant})"


def peers_row(model: Mlp, samples: Json, peers: list[str]) -> Row:
    speedup = min(best(samples[peer]) for peer in peers) / best(samples["float32"])
    subject = f"A step of the {model.name} MLP, times the fastest peer's speed"
    return [
        f"{model.label}, batch {model.batch}",
        *(timing_cell(samples[contender]) for contender in ("float32", *peers)),
        at_least(subject, speedup, model.speedup_target),
    ]


def limits_row(model: Mlp, samples: Json) -> Row:
    step, floor = best(samples["float32"]), best(samples["floor"])
    waiting = median(sample["input"] for taken in samples["float32"].values() for sample in taken)
    subject = "Medium and wide MLP: a step's share of the speed of its bare products"
    share = at_least(subject, floor / step, FLOOR_TARGET, "{:.1%}")
    return [
        model.label,
        f"{floor * 1e6:,.0f}",
        share if model.compute_bound else share.figure,
        at_most(f"Share of the {model.name} MLP's step spent on input", waiting, INPUT_TARGET, "{:.1%}"),
    ]


def bfloat16_row(model: Mlp, samples: Json) -> Row:
    subject = "Medium and wide MLP: bfloat16, times float32's speed"
    if "bfloat16" not in samples:
        return [model.label, "", Goal(subject, "no such instructions", f"≥ {BFLOAT16_TARGET:.2f}", None)]
    speedup = best(samples["float32"]) / best(samples["bfloat16"])
    return [model.label, timing_cell(samples["bfloat16"]), at_least(subject, speedup, BFLOAT16_TARGET)]


def render(results: Json) -> list[Block]:
    races, peers = [(model, results["races"][model.name]) for model in MODELS], results["peers"]
    names = [PEER_NAMES[peer] for peer in peers]
    return [
        Table(
            [
                "Microseconds a step: median (range; variant)",
                "Etude",
                *names,
                "Times the fastest peer's speed",
            ],
            (peers_row(model, samples, peers) for model, samples in races),
        ),
        Table(
            ["Model", "Bare products (microseconds)", "Step's share of their speed", "Waiting for input"],
            (limits_row(model, samples) for model, samples in races),
        ),
        Table(
            ["Model", "bfloat16 step (microseconds)", "Times float32's speed"],
            (bfloat16_row(model, samples) for model, samples in races if model.compute_bound),
        ),
        *(Rate(model.label, model.flops / best(samples["float32"])) for model, samples in races),
    ]


PARTS = {"steps": Part(measure, render)}
