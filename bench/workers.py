"""How fast two workers are, and how well that is foreseen."""

from functools import partial
from statistics import median

from commands import Command, Json, alternate, run_json
from harness import Bench, Part, settings, step_seconds
from namespaces import MPIS, network
from page import Block, Goal, Row, Table, at_least, within
from peer import peer_command
from workloads import CNN, RESNET, prepare

SPEEDUP_TARGET, PEER_TARGET, ESTIMATE_TARGET = 1.8, 1.5, 0.25
EXTRA_ROUNDS = 2  # a neighbour on either core moves a round
SHARED_MEMORY = ["--latency", "1us", "--bandwidth", "10GB"]
ESTIMATED = (8, 16, 32, 64, 128, 256)
ESTIMATED_ROWS = 32  # on each worker


def estimates(bench: Bench, arguments: Command, *options: str) -> dict[int, float]:
    """A step's seconds, by the number of workers."""
    plan = run_json([bench.etude, "plan", *arguments, *options, "--json", "--quiet"])
    return {estimate["workers"]: estimate["seconds"]["step"] for estimate in plan["scaling"]["estimates"]}


def efficiencies(bench: Bench) -> Json:
    """Of a step with a fixed number of rows on each worker, over two kinds of network."""
    networks = {"10 Gbit, 20 µs": ("20us", "10Gbit"), "100 Gbit, 2 µs": ("2us", "100Gbit")}
    found = {}
    for workload in (CNN, RESNET):
        prepared = prepare(workload, bench.work)
        arguments = [*prepared.arguments, *settings("trainer.shards=auto", "trainer.batch_size=auto")]
        arguments += settings(f"trainer.batch_size_per_worker={ESTIMATED_ROWS}")
        for name, (latency, bandwidth) in networks.items():
            options = ["--workers", str(max(ESTIMATED)), "--latency", latency, "--bandwidth", bandwidth]
            steps = estimates(bench, arguments, *options)
            found[f"{workload.label}; {name}"] = [n * steps[1] / steps[n] for n in ESTIMATED]
    return found


def measure(bench: Bench) -> Json:
    prepared = prepare(CNN, bench.work)
    arguments = [*prepared.arguments, *settings("trainer.epochs=2")]
    rounds = bench.rounds + EXTRA_ROUNDS

    def step(launch: Command) -> float:
        return step_seconds(run_json([*launch, *bench.train_command(arguments, threads=1)]))

    with network(bench.work / "network") as net:
        launches = {"alone": net.local("openmpi", 1, bound=True)}
        launches |= {mpi: net.local(mpi, 2, bound=True) for mpi in MPIS}
        samples = alternate({name: partial(step, launch) for name, launch in launches.items()}, rounds)
        plans = [
            estimates(bench, arguments, "--threads", "1", "--workers", "2", *SHARED_MEMORY)
            for _ in range(rounds)
        ]
        sizes = map(str, (CNN.batch, CNN.peer_steps, rounds))
        peer = run_json([*net.enter, *peer_command("torch", "torch_workers.py"), prepared.arrays, *sizes])
    samples |= {f"estimate {workers}": [plan[workers] for plan in plans] for workers in (1, 2)}
    return {
        "samples": samples | peer["samples"],
        "estimates": efficiencies(bench),
        "versions": [peer["version"]],
    }


def render(results: Json) -> list[Block]:
    step = {name: median(taken) for name, taken in results["samples"].items()}
    peer, subject = min(step["eager"], step["compiled"]), "Two one-core workers on the CNN (Open MPI, MPICH)"

    def foreseen(name: str, workers: int) -> Goal:
        error = step[f"estimate {workers}"] / step[name] - 1
        return within("Error of the scaling estimate: one worker, Open MPI, MPICH", error, ESTIMATE_TARGET)

    rows: list[Row] = [["One worker", f"{1e3 * step['alone']:.1f}", "", "", foreseen("alone", 1)]]
    for mpi, title in MPIS.items():
        speedup = at_least(f"{subject}, times the speed of one", step["alone"] / step[mpi], SPEEDUP_TARGET)
        lead = at_least(f"{subject}, times PyTorch DDP's speed", peer / step[mpi], PEER_TARGET)
        rows.append([f"Two, {title}", f"{1e3 * step[mpi]:.1f}", speedup, lead, foreseen(mpi, 2)])
    rows += [[f"Two, PyTorch DDP, {name}", f"{1e3 * step[name]:.1f}"] for name in ("eager", "compiled")]
    header = [f"{CNN.label}, a core each", "ms a step", "Against one", "Against DDP", "Error of the estimate"]
    far = [[name, *(f"{figure:.1f}" for figure in figures)] for name, figures in results["estimates"].items()]
    far_title = f"**Estimates**: rows a second against one worker, {ESTIMATED_ROWS} rows on each"
    return [Table(header, rows), Table([far_title, *map(str, ESTIMATED)], far)]


PARTS = {"workers": Part(measure, render)}
