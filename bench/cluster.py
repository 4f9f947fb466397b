"""Several workers: that they give the same bits, how fast they are, and how well that is foreseen."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import (
    ROOT,
    Bench,
    BenchError,
    Command,
    Json,
    dataset,
    peer_command,
    run,
    run_json,
    say,
    settings,
)
from namespaces import MPIS, Network, network
from page import circumstances, table, verdict
from workloads import WORKLOADS, prepare

CNN, RESNET = WORKLOADS[0], WORKLOADS[2]
COUNTS = (2, 3, 4, 6)
SIX_SHARDS = settings("trainer.shards=6", "trainer.threads=1", "trainer.batch_size=48")
STEPS = 30
TIMEOUT = {"ETUDE_WORKER_TIMEOUT": "60"}
CUT_TIMEOUT = 5
STEP_PHASES = ("input", "forward", "backward", "update", "communication", "waiting")
SPEEDUP_TARGET, PEER_TARGET, ESTIMATE_TARGET = 1.8, 1.5, 0.25
SHARED_MEMORY = ["--latency", "1us", "--bandwidth", "10GB"]
ESTIMATED = (8, 16, 32, 64, 128, 256)
ESTIMATED_ROWS = 32  # on each worker

# ---- The same result ----


def models(bench: Bench) -> dict[str, Command]:
    few = settings(
        "preprocessing.sample_size=1000", f"trainer.train_steps={STEPS}", "trainer.schedule_epochs=2"
    )
    text = settings(
        "text.type=text", "text.encoder={type: rnn, cell_type: lstm, embedding_size: 64, state_size: 64}"
    )
    cnn: Command = [prepare(CNN, bench.work).data, "-c", ROOT / "examples" / CNN.config, "--target", "label"]
    return {
        "Table": [dataset("adult/adult.data"), "--target", "column_15", *few],
        "CNN with batch norm": [*cnn, *few],
        "LSTM on text": [dataset("banking77/train.csv"), "--target", "category", *text, *few],
    }


def weights(bench: Bench, launch: Command, arguments: Command, mode: str = "--overwrite") -> bytes:
    run(
        [*launch, bench.etude, "train", *arguments, *SIX_SHARDS, "-o", bench.run_folder, mode, "--quiet"],
        TIMEOUT,
    )
    return (bench.run_folder / "model/model.safetensors").read_bytes()


def study_table(bench: Bench, launch: Command) -> Json:
    study = bench.work / "study"
    task: Command = [dataset("titanic/train.csv"), "--target", "Survived", *settings("trainer.epochs=3")]
    run(
        [*launch, bench.etude, "tune", *task, "--trials", "8", "-o", study, "--overwrite", "--quiet"], TIMEOUT
    )
    trials = json.loads(run([bench.etude, "trials", study, "--json"]))
    return {trial["id"]: [trial[key] for key in ("status", "params", "score", "epochs")] for trial in trials}


def processes_in(folder: Path) -> int:
    count = 0
    for line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            count += str(folder).encode() in line.read_bytes()
        except OSError:
            continue
    return count


def cut_link(bench: Bench, net: Network, mpi: str, task: Command) -> Json:
    """Cuts one of three hosts off, and resumes alone."""
    folder = bench.work / "cut"
    shutil.rmtree(folder, ignore_errors=True)
    train: Command = [bench.etude, "train", *task, *SIX_SHARDS, "-o", folder, "--quiet"]
    train += settings("trainer.train_steps=100000000", "trainer.seconds_per_checkpoint=0.2")
    environment = os.environ | {"ETUDE_WORKER_TIMEOUT": str(CUT_TIMEOUT)}
    with subprocess.Popen(
        [*net.remote(mpi, 3), *train], env=environment, stderr=subprocess.PIPE, text=True
    ) as job:
        while not (folder / "checkpoints/latest.ckpt").exists():
            if job.poll() is not None:
                raise BenchError(f"the job ended before its link was cut:\n{job.communicate()[1]}")
            time.sleep(0.05)
        net.set_link(1, "down")
        start = time.perf_counter()
        try:
            printed = job.communicate(timeout=12 * CUT_TIMEOUT)[1]
        except subprocess.TimeoutExpired:
            job.kill()
            printed = ""
        while processes_in(folder) and time.perf_counter() - start < 12 * CUT_TIMEOUT:
            time.sleep(0.05)
        seconds, left = time.perf_counter() - start, processes_in(folder)
    net.set_link(1, "up")  # for the launcher's daemon there, which then ends
    resumed = run_json([*net.local(mpi, 1), *train, "--resume", "--time-limit", "0.001s", "--json"])
    clean = job.returncode != 0 and "worker 1 on host1" in printed and not left and resumed["steps"] > 0
    return {"clean": clean, "seconds": seconds}


def compare_launches(
    bench: Bench, tasks: dict[str, Command], launches: dict[int, Command], truth: Json
) -> Json:
    same = {
        name: all(weights(bench, launches[n], task) == truth[name] for n in COUNTS)
        for name, task in tasks.items()
    }
    moved = []
    for task_name, task in tasks.items():
        for part, workers in enumerate((4, 3, 1)):
            steps = settings(f"trainer.train_steps={(5, 10, STEPS)[part]}")
            result = weights(bench, launches[workers], [*task, *steps], "--resume" if part else "--overwrite")
        moved.append(result == truth[task_name])
    return same | {
        "Moved from 4 to 3 to 1": all(moved),
        "A study on 4": study_table(bench, launches[4]) == truth["study"],
    }


def measure_sameness(bench: Bench) -> Json:
    tasks = models(bench)
    with network(bench.work / "network", max(COUNTS)) as net:
        alone: Command = ["env", f"ETUDE_CACHE={net.folder}/cache"]
        truth: Json = {name: weights(bench, alone, task) for name, task in tasks.items()}
        truth["study"] = study_table(bench, alone)
        columns, cuts = {}, {}
        for mpi, title in MPIS.items():
            for way, start in (("shared memory", net.local), ("TCP", net.remote)):
                say(f"  {title}, {way}")
                launches = {workers: start(mpi, workers) for workers in (1, *COUNTS)}
                columns[f"{title}, {way}"] = compare_launches(bench, tasks, launches, truth)
    for mpi, title in MPIS.items():
        with network(bench.work / "network", 3) as net:
            cuts[title] = cut_link(bench, net, mpi, tasks["Table"])
    return {"columns": columns, "cuts": cuts, "circumstances": circumstances(bench, [])}


def render_sameness(results: Json) -> str:
    columns = results["columns"]
    rows = [
        [name, *("identical" if column[name] else "**differs**" for column in columns.values())]
        for name in next(iter(columns.values()))
    ]
    cuts = [
        [title, f"{cut['seconds']:.0f} s", verdict("named, no orphans, resumes", cut["clean"])]
        for title, cut in results["cuts"].items()
    ]
    return "\n\n".join(
        [
            results["circumstances"],
            table(["2, 3, 4 and 6 workers against one", *columns], rows),
            table(
                [f"A cut link, with a timeout of {CUT_TIMEOUT} s", "Until no process is left", "Target"], cuts
            ),
        ]
    )


# ---- Speed ----


def step_seconds(bench: Bench, launch: Command, arguments: Command) -> float:
    command: Command = [*launch, bench.etude, "train", *arguments, "-o", bench.run_folder, "--overwrite"]
    summary = run_json([*command, "--json", "--quiet"])
    return float(sum(summary["seconds"][phase] for phase in STEP_PHASES) / summary["steps"])


def estimates(bench: Bench, arguments: Command, *options: str) -> dict[int, Json]:
    plan = run_json(
        [bench.etude, "plan", *arguments, *options, "--json", "--quiet"],
        {"ETUDE_CACHE": str(bench.work / "cache")},
    )
    return {estimate["workers"]: estimate for estimate in plan["scaling"]["estimates"]}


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
            steps = {n: e["seconds"]["step"] for n, e in estimates(bench, arguments, *options).items()}
            found[f"{workload.label}; {name}"] = [n * steps[1] / steps[n] for n in ESTIMATED]
    return found


def measure_speed(bench: Bench) -> Json:
    prepared = prepare(CNN, bench.work)
    arguments = [*prepared.arguments, *settings("trainer.epochs=2"), "--threads", "1"]
    samples: dict[str, list[float]] = {}
    with network(bench.work / "network") as net:
        launches = {"alone": net.local("openmpi", 1, bound=True)} | {
            mpi: net.local(mpi, 2, bound=True) for mpi in MPIS
        }
        for number in range(bench.rounds):
            say(f"  round {number + 1} of {bench.rounds}")
            for name, launch in launches.items():
                samples.setdefault(name, []).append(step_seconds(bench, launch, arguments))
            for workers, estimate in estimates(bench, arguments, "--workers", "2", *SHARED_MEMORY).items():
                samples.setdefault(f"estimate {workers}", []).append(estimate["seconds"]["step"])
        script = peer_command("torch", "torch_workers.py")
        compiler = {"PATH": f"{Path(script[0]).parent}{os.pathsep}{os.environ['PATH']}"}
        compiler |= {
            "TORCHINDUCTOR_CACHE_DIR": str(bench.work / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        sizes = map(str, (CNN.batch, CNN.peer_steps, bench.rounds))
        peer = run_json([*net.enter, *script, prepared.arrays, *sizes], compiler)
    return {
        "samples": samples | peer["samples"],
        "estimates": efficiencies(bench),
        "circumstances": circumstances(bench, [peer["version"]]),
    }


def render_speed(results: Json) -> str:
    step = {name: median(taken) for name, taken in results["samples"].items()}
    peer = min(step["eager"], step["compiled"])

    def against(ratio: float, target: float) -> str:
        return f"{ratio:.2f} ({verdict(str(target), ratio >= target)})"

    def foreseen(name: str, workers: int) -> str:
        error = step[f"estimate {workers}"] / step[name] - 1
        return f"{error:+.0%} ({verdict(f'{ESTIMATE_TARGET:.0%}', abs(error) <= ESTIMATE_TARGET)})"

    rows = [["One worker", f"{1e3 * step['alone']:.1f}", "", "", foreseen("alone", 1)]]
    for mpi, title in MPIS.items():
        ratios = [against(step["alone"] / step[mpi], SPEEDUP_TARGET), against(peer / step[mpi], PEER_TARGET)]
        rows.append([f"Two, {title}", f"{1e3 * step[mpi]:.1f}", *ratios, foreseen(mpi, 2)])
    rows += [
        [f"Two, PyTorch DDP, {name}", f"{1e3 * step[name]:.1f}", "", "", ""] for name in ("eager", "compiled")
    ]
    header = [f"{CNN.label}, a core each", "ms a step", "Against one", "Against DDP", "Error of the estimate"]
    far = [[name, *(f"{figure:.1f}" for figure in figures)] for name, figures in results["estimates"].items()]
    far_header = [
        f"**Estimates**: rows a second against one worker, {ESTIMATED_ROWS} rows on each",
        *map(str, ESTIMATED),
    ]
    return "\n\n".join([results["circumstances"], table(header, rows), table(far_header, far)])


PARTS = {"sameness": (measure_sameness, render_sameness), "workers": (measure_speed, render_speed)}
