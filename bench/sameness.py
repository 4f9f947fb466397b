"""That any number of workers gives the same bits, and that a cut link ends a job cleanly."""

import shutil
import subprocess
import time
from pathlib import Path

from commands import BenchError, Command, Json, process_file, run, run_json, say, with_variables
from harness import ROOT, Bench, Needs, Part, dataset, settings
from namespaces import MPIS, Network, network
from page import Block, Goal, Row, Table, all_of
from tables import ADULT_TARGET
from workloads import CNN, prepare

COUNTS = (2, 3, 4, 6)
SIX_SHARDS = settings("trainer.shards=6", "trainer.threads=1", "trainer.batch_size=48")
STEPS = 30
TIMEOUT = with_variables(ETUDE_WORKER_TIMEOUT=60)
CUT_TIMEOUT = 5


def models(bench: Bench) -> dict[str, Command]:
    few = settings(
        "preprocessing.sample_size=1000", f"trainer.train_steps={STEPS}", "trainer.schedule_epochs=2"
    )
    text = settings(
        "text.type=text", "text.encoder={type: rnn, cell_type: lstm, embedding_size: 64, state_size: 64}"
    )
    cnn: Command = [prepare(CNN, bench.work).data, "-c", ROOT / "examples" / CNN.config, "--target", "label"]
    return {
        "Table": [dataset("adult/adult.data"), "--target", ADULT_TARGET, *few],
        "CNN with batch norm": [*cnn, *few],
        "LSTM on text": [dataset("banking77/train.csv"), "--target", "category", *text, *few],
    }


def weights(bench: Bench, launch: Command, arguments: Command, mode: str = "--overwrite") -> bytes:
    run(
        [
            *TIMEOUT,
            *launch,
            bench.etude,
            "train",
            *arguments,
            *SIX_SHARDS,
            "-o",
            bench.run_folder,
            mode,
            "--quiet",
        ]
    )
    return bench.weights()


def study_table(bench: Bench, launch: Command) -> Json:
    task: Command = [dataset("titanic/train.csv"), "--target", "Survived", *settings("trainer.epochs=3")]
    run([*TIMEOUT, *launch, *bench.tune_command([*task, "--trials", "8"])])
    keys = ("status", "params", "score", "epochs")
    return {trial["id"]: [trial[key] for key in keys] for trial in bench.trials()}


def processes_in(folder: Path) -> int:
    return sum(
        str(folder) in process_file(int(each.name), "cmdline") for each in Path("/proc").glob("[0-9]*")
    )


def cut_link(bench: Bench, net: Network, mpi: str, task: Command) -> Json:
    """Cuts one of three hosts off, and resumes alone."""
    folder = bench.work / "cut"
    shutil.rmtree(folder, ignore_errors=True)
    train: Command = [bench.etude, "train", *task, *SIX_SHARDS, "-o", folder, "--quiet"]
    train += settings("trainer.train_steps=100000000", "trainer.seconds_per_checkpoint=0.2")
    command = [*with_variables(ETUDE_WORKER_TIMEOUT=CUT_TIMEOUT), *net.remote(mpi, 3), *train]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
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


def measure(bench: Bench) -> Json:
    tasks = models(bench)
    with network(bench.work / "network", max(COUNTS)) as net:
        truth: Json = {name: weights(bench, [], task) for name, task in tasks.items()}
        truth["study"] = study_table(bench, [])
        columns, cuts = {}, {}
        for mpi, title in MPIS.items():
            for way, start in (("shared memory", net.local), ("TCP", net.remote)):
                say(f"  {title}, {way}")
                launches = {workers: start(mpi, workers) for workers in (1, *COUNTS)}
                columns[f"{title}, {way}"] = compare_launches(bench, tasks, launches, truth)
    for mpi, title in MPIS.items():
        with network(bench.work / "network", 3) as net:
            cuts[title] = cut_link(bench, net, mpi, tasks["Table"])
    return {"columns": columns, "cuts": cuts}


def render(results: Json) -> list[Block]:
    columns = results["columns"]

    def row(name: str) -> Row:
        same = [column[name] for column in columns.values()]
        goal = all_of(f"The same bits as one worker, over both MPIs and both transports: {name}", same)
        return [name, *("identical" if each else "differs" for each in same), goal]

    def cut_row(title: str, cut: Json) -> Row:
        subject = "A cut link ends the job: Open MPI, MPICH"
        return [title, Goal(subject, f"{cut['seconds']:.0f} s", "named, no orphans, resumes", cut["clean"])]

    return [
        Table(
            ["2, 3, 4 and 6 workers against one", *columns, "Identical"],
            map(row, next(iter(columns.values()))),
        ),
        Table(
            [f"A cut link, with a timeout of {CUT_TIMEOUT} s", "Until no process is left"],
            (cut_row(*item) for item in results["cuts"].items()),
        ),
    ]


PARTS = {"sameness": Part(measure, render, Needs.QUIET)}
