"""Searches beside other tuners, what a trial costs besides its arithmetic, and studies killed at random."""

import csv
import json
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import process
from harness import (
    ROOT,
    THREADS,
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
from page import circumstances, table, verdict

MAX_T, LUDWIG_SECONDS = 27, 150
STANDARD_ERROR = 0.004  # of an accuracy on Adult's test rows
SIGNAL_MAX_T, SIGNAL_ROWS, SIGNAL_STEPS = 9, 400, 1000
MANY_TRIALS, SHARED_BYTES, KILLS = 10_000, 2 << 30, 50
SPLITS = ("training", "validation", "test")
PEERS = {
    "KerasTuner": ("keras", "keras_searches.py"),
    "Ray Tune": ("torch", "torch_searches.py", "ray"),
    "Optuna": ("torch", "torch_searches.py", "optuna"),
    "Ludwig": ("ludwig", "ludwig_search.py"),
}
# A network of its own, with nothing but loopback in it.
ISOLATED: Command = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]


def timed(work: Callable[[], Json]) -> Json:
    def processor_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, used = time.perf_counter(), processor_seconds()
    result = work()
    seconds = time.perf_counter() - start
    return result | {"wall_seconds": seconds, "busy": (processor_seconds() - used) / seconds / THREADS}


def tune_command(bench: Bench, arguments: Command) -> Command:
    shutil.rmtree(bench.work / "study", ignore_errors=True)
    cache = f"ETUDE_CACHE={bench.work / 'cache'}"
    return ["env", cache, bench.etude, "tune", *arguments, "-o", bench.work / "study", "--json", "--quiet"]


def trials(bench: Bench) -> list[Json]:
    found = json.loads(run([bench.etude, "trials", bench.work / "study", "--json"]))
    return sorted(found, key=lambda trial: trial["id"])


def tune(bench: Bench, arguments: Command, output: str, metric: str, rounds: int) -> Json:
    """The round of median time."""
    runs = [timed(partial(run_json, tune_command(bench, arguments))) for _ in range(rounds)]
    runs.sort(key=lambda result: result["wall_seconds"])
    middle = runs[len(runs) // 2]
    return {key: middle[key] for key in ("wall_seconds", "busy", "epochs")} | {
        "trials": len(trials(bench)),
        "score": middle["metrics"]["test"][output][metric],
    }


def run_peer(bench: Bench, name: str, task: Json) -> Json:
    say(f"  {name}")
    folder = bench.work / "peer"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path = bench.write("task.json", json.dumps(task | {"folder": str(folder)}))
    peer, script, *arguments = PEERS[name]
    command = [*ISOLATED, *peer_command(peer, script), *arguments]
    return timed(lambda: dict(json.loads(run(command, {"ETUDE_BENCH_TASK": str(path)}).splitlines()[-1])))


def share_task(bench: Bench, data: Path, x: list[Any], y: Any) -> Json:
    """The peers get the winner's splits as arrays that are ready for training, and the trials' parameters."""
    shutil.rmtree(bench.run_folder, ignore_errors=True)
    shutil.copytree(bench.work / "study/best", bench.run_folder)
    rows = json.loads(process.export_split(bench, data).read_text())
    arrays = {
        f"{split}_x{number or ''}": part[rows[split]] for split in SPLITS for number, part in enumerate(x)
    }
    np.savez(bench.work / "arrays.npz", **arrays, **{f"{split}_y": y[rows[split]] for split in SPLITS})
    drawn = [{key: trial[key] for key in ("params", "bracket")} for trial in trials(bench)]
    return {"arrays": str(bench.work / "arrays.npz"), "rows": rows, "trials": drawn, "data": str(data)}


def adult_arrays(data: Path) -> tuple[Any, Any]:
    with data.open() as file:
        *columns, labels = np.array([row for row in csv.reader(file, skipinitialspace=True) if row]).T
    parts = []
    for number, column in enumerate(columns, 1):
        if number in process.NUMBER_COLUMNS:
            values = column.astype(float)[:, None]
            parts.append((values - values.mean()) / values.std())
        else:
            parts.append(column[:, None] == np.unique(column))
    return np.hstack(parts).astype(np.float32), (labels == ">50K").astype(np.int64)


def adult_config() -> Json:
    return {
        "input_features": [process.feature(column) for column in range(1, 15)],
        "output_features": [{"name": process.TARGET, "type": "category"}],
    }


def measure_hyperband(bench: Bench) -> Json:
    data = dataset("adult/adult.data")
    config, features = ROOT / "examples/search/mlp.yaml", adult_config()
    arguments: Command = [data, "-c", config, *settings(f"hyperopt.executor.scheduler.max_t={MAX_T}")]
    arguments += settings(*(f"{key}={json.dumps(value)}" for key, value in features.items()))
    results = {"Etude": tune(bench, arguments, process.TARGET, "accuracy", min(bench.rounds, 3))}
    x, y = adult_arrays(data)
    task = share_task(bench, data, [x], y) | {
        "max_t": MAX_T,
        "config": str(config),
        "features": features,
        "ludwig_seconds": LUDWIG_SECONDS,
    }
    task |= {"model": "mlp", "objective": "val_loss", "batch": 128, "compile": {"steps_per_execution": 32}}
    results |= {name: run_peer(bench, name, task) for name in PEERS}
    return {
        "results": results,
        "circumstances": circumstances(bench, [results[name]["version"] for name in PEERS]),
    }


def render_hyperband(measured: Json) -> str:
    results = measured["results"]
    ours = results["Etude"]

    def row(name: str, result: Json) -> list[str]:
        whole = result["wall_seconds"] / ours["wall_seconds"]
        per_epoch = whole * ours["epochs"] / result["epochs"]
        rival = max(other["score"] for other in results.values() if other is not ours)
        targets = {
            "Etude": verdict(
                f"accuracy within {STANDARD_ERROR} of the best", ours["score"] >= rival - STANDARD_ERROR
            ),
            "KerasTuner": verdict("30 for the search", whole >= 30),
            "Ray Tune": verdict("8 per epoch", per_epoch >= 8),
            "Optuna": verdict("2.5 per epoch", per_epoch >= 2.5),
        }
        seconds, counts = result["wall_seconds"], [str(result[key]) for key in ("trials", "epochs")]
        figures = [
            f"{seconds:.1f}",
            f"{1000 * seconds / result['epochs']:.1f}",
            f"{whole:.1f}",
            f"{per_epoch:.1f}",
        ]
        return [name, *counts, *figures, targets.get(name, ""), f"{result['score']:.4f}"]

    header = [
        "Tuner",
        "Configurations",
        "Epochs",
        "Seconds",
        "ms an epoch",
        "Ratio",
        "Ratio per epoch",
        "Target",
    ]
    rows = (row(*item) for item in results.items())
    return f"{measured['circumstances']}\n\n{table([*header, 'Test accuracy of the winner'], rows)}"


def measure_branches(bench: Bench) -> Json:
    random = np.random.default_rng(0)
    levels = random.standard_normal((6, SIGNAL_ROWS, 1, 9), dtype=np.float32)
    x = list(levels + random.standard_normal((6, SIGNAL_ROWS, SIGNAL_STEPS, 9), dtype=np.float32))
    y = np.abs(levels[:, :, 0, 0]).sum(axis=0)
    y = (y - y.mean()) / y.std()
    data = bench.work / "signals.npz"
    np.savez(data, y=y, **{f"signal_{number}": signal for number, signal in enumerate(x)})
    arguments: Command = [data, "--target", "y", "-c", ROOT / "examples/search/branches.yaml"]
    arguments += settings(f"hyperopt.executor.scheduler.max_t={SIGNAL_MAX_T}")
    results = {"Etude": tune(bench, arguments, "y", "mean_absolute_error", 1)}
    task = share_task(bench, data, x, y) | {
        "max_t": SIGNAL_MAX_T,
        "model": "branches",
        "objective": "val_mae",
    }
    results["KerasTuner"] = run_peer(
        bench, "KerasTuner", task | {"batch": 64, "compile": {"jit_compile": False}}
    )
    return {"results": results, "circumstances": circumstances(bench, [results["KerasTuner"]["version"]])}


def render_branches(measured: Json) -> str:
    ours, theirs = measured["results"].values()
    ratio = theirs["wall_seconds"] / ours["wall_seconds"]
    rows = [
        ["Epochs", str(ours["epochs"]), str(theirs["epochs"]), ""],
        [
            "Seconds",
            *(f"{r['wall_seconds']:.1f}" for r in (ours, theirs)),
            f"{ratio:.1f} times; {verdict('3', ratio >= 3)}",
        ],
        [
            "Both cores busy",
            *(f"{r['busy']:.0%}" for r in (ours, theirs)),
            verdict("85%", ours["busy"] > 0.85),
        ],
        ["Test MAE of the winner", *(f"{r['score']:.3f}" for r in (ours, theirs)), ""],
    ]
    return f"{measured['circumstances']}\n\n{table(['', 'Etude', 'KerasTuner', 'Target'], rows)}"


def held_bytes(pid: int) -> int:
    """By a process and its children, with each shared page counted once. 0 if one ends meanwhile."""
    try:
        family = [str(pid), *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        rollups = (Path(f"/proc/{member}/smaps_rollup").read_text() for member in family)
        return sum(1024 * int(text.partition("Pss:")[2].split()[0]) for text in rollups)
    except (OSError, IndexError):
        return 0


def watch(bench: Bench, arguments: Command, marks: tuple[int, ...] = ()) -> Json:
    """A study's time, its peak of memory, and its memory when each marked trial has begun."""
    command, peak, marked = tune_command(bench, arguments), 0, list[int]()
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as study:
        while study.poll() is None:
            held = held_bytes(study.pid)
            peak = max(peak, held)
            if len(marked) < len(marks) and (bench.work / f"study/trials/{marks[len(marked)]}").exists():
                marked.append(held)
            time.sleep(0.05)
        if study.returncode != 0:
            raise BenchError(f"etude ended with status {study.returncode}:\n{study.communicate()[1]}")
    return {"wall_seconds": time.perf_counter() - start, "peak_bytes": peak, "marked_bytes": marked}


def rates(count: int, *assignments: str) -> Command:
    space = "{trainer.learning_rate: {space: loguniform, lower: 0.0001, upper: 0.01}}"
    search = f"hyperopt={{parameters: {space}, search_alg: {{type: random}}}}"
    return [
        "--trials",
        str(count),
        *settings(search, "combiner.type=concat", "trainer.epochs=1", *assignments),
    ]


def measure_overhead(bench: Bench) -> Json:
    """Trials of one step on a few rows of Adult: all but nothing of their time is overhead."""
    rows = dataset("adult/adult.data").read_text().splitlines(keepends=True)[:100]
    arguments: Command = [bench.write("few.csv", "".join(rows)), "--jobs", "1"]
    arguments += ["-c", bench.write("few.yaml", json.dumps(adult_config()))]
    marks = (MANY_TRIALS // 10, MANY_TRIALS * 9 // 10)
    return watch(
        bench, [*arguments, *rates(MANY_TRIALS, "combiner.num_fc_layers=2", "combiner.output_size=64")], marks
    )


def measure_generation(bench: Bench) -> float:
    """The same for two threads and products that oneDNN may generate kernels for, new in each trial. What a
    second epoch adds is arithmetic, and is taken off."""
    rows = dataset("adult/adult.data").read_text().splitlines(keepends=True)[:1462]  # one batch to train on
    arguments: Command = [bench.write("few.csv", "".join(rows)), "-c", bench.work / "few.yaml"]
    arguments += rates(
        MANY_TRIALS // 100,
        "combiner.num_fc_layers=2",
        "trainer={batch_size: 1024, threads: 2}",
        "hyperopt.parameters={combiner.output_size: {space: int, lower: 512, upper: 640}}",
    )
    one, two = (watch(bench, [*arguments, *settings(f"trainer.epochs={n}")])["wall_seconds"] for n in (1, 2))
    return float(2 * one - two) / (MANY_TRIALS // 100)


def measure_sharing(bench: Bench) -> Json:
    columns, path = 1024, bench.work / "shared.npz"
    block = np.random.default_rng(0).standard_normal((1024, columns), dtype=np.float32)
    x = np.tile(block, (SHARED_BYTES // block.nbytes, 1))
    np.savez(path, x=x, y=x[:, 0])
    del x
    arguments: Command = [path, "--target", "y", "--jobs", "8", *rates(8, "x.encoder.type=passthrough")]
    try:
        run(tune_command(bench, arguments))  # builds the prepared store
        return watch(bench, arguments)
    finally:
        path.unlink()
        run([bench.etude, "cache", "--clear"], {"ETUDE_CACHE": str(bench.work / "cache")})


def measure_costs(bench: Bench) -> Json:
    kills = run_json(
        [sys.executable, ROOT / "tests/cli/studies.py", str(KILLS)], {"ETUDE_BINARY": str(bench.etude)}
    )
    results = {
        "many": measure_overhead(bench),
        "generating_seconds": measure_generation(bench),
        "shared": measure_sharing(bench),
        "kills": kills,
    }
    return results | {"circumstances": circumstances(bench, [])}


def render_costs(results: Json) -> str:
    many, kills, held = results["many"], results["kills"], results["shared"]["peak_bytes"]
    milliseconds, (early, late) = 1000 * many["wall_seconds"] / MANY_TRIALS, many["marked_bytes"]
    rows = [
        [
            f"A trial of one step, over {MANY_TRIALS:,} on one worker",
            f"{milliseconds:.2f} ms",
            verdict("5 ms", milliseconds < 5),
        ],
        [
            "A two-thread trial of new widths, less its arithmetic",
            f"{1000 * results['generating_seconds']:.1f} ms",
            verdict("20 ms", results["generating_seconds"] < 0.02),
        ],
        [
            "Memory after a tenth of the former, and after nine tenths",
            f"{early / 2**20:.1f} and {late / 2**20:.1f} MiB",
            verdict("flat, but for 512 bytes a trial", late < early + 512 * 0.8 * MANY_TRIALS),
        ],
        [
            f"Eight workers on {SHARED_BYTES / 2**30:.3g} GiB of data, together",
            f"{held / 2**30:.2f} GiB",
            verdict("held once", held < 1.25 * SHARED_BYTES),
        ],
        [
            "Random kills, after which the table is the unbroken study's",
            f"{kills['kills']}, in {kills['studies']} studies",
            verdict(str(KILLS), kills["kills"] >= KILLS),
        ],
    ]
    return f"{results['circumstances']}\n\n{table(['', 'Measured', 'Target'], rows)}"


PARTS = {
    "hyperband": (measure_hyperband, render_hyperband),
    "convolutional_search": (measure_branches, render_branches),
    "trial_costs": (measure_costs, render_costs),
}
