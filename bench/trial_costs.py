"""What a trial costs besides its arithmetic, and studies killed at random."""

import sys
import time

import numpy as np

from commands import Command, Json, held_bytes, run, run_gauged, run_json, timed, watched, with_variables
from harness import MIB, ROOT, Bench, Part, dataset, settings
from page import Block, Row, Table, at_least, at_most
from tables import adult_features

MANY_TRIALS, SHARED_BYTES, KILLS = 10_000, 2 << 30, 50
MARKS = (0.1, 0.9)  # of the many trials: when memory is read
PAUSE = 0.05


def rates(count: int, *assignments: str) -> Command:
    space = "{trainer.learning_rate: {space: loguniform, lower: 0.0001, upper: 0.01}}"
    search = f"hyperopt={{parameters: {space}, search_alg: {{type: random}}}}"
    return [
        "--trials",
        str(count),
        *settings(search, "combiner.type=concat", "trainer.epochs=1", *assignments),
    ]


def few_rows(bench: Bench, count: int) -> Command:
    rows = dataset("adult/adult.data").read_text().splitlines(keepends=True)[:count]
    return [bench.write("few.csv", "".join(rows)), *bench.config(adult_features())]


def measure_overhead(bench: Bench) -> Json:
    """Trials of one step on a few rows of Adult: all but nothing of their time is overhead."""
    search = rates(MANY_TRIALS, "combiner.num_fc_layers=2", "combiner.output_size=64")
    command = bench.tune_command([*few_rows(bench, 100), "--jobs", "1", *search])
    marks = [bench.study / f"trials/{round(share * MANY_TRIALS)}" for share in MARKS]
    marked: list[int] = []
    start = time.perf_counter()
    with watched(command, PAUSE) as looks:
        for pid in looks:
            if len(marked) < len(marks) and marks[len(marked)].exists():
                marked.append(held_bytes(pid))
    return {"seconds": (time.perf_counter() - start) / MANY_TRIALS, "marked_bytes": marked}


def measure_new_widths(bench: Bench) -> float:
    """The same for two threads and large products, whose shapes are new in each trial. What a second epoch
    adds is arithmetic, and is taken off."""
    count = MANY_TRIALS // 100
    arguments = few_rows(bench, 1462)  # one batch to train on
    arguments += rates(
        count,
        "combiner.num_fc_layers=2",
        "trainer={batch_size: 1024, threads: 2}",
        "hyperopt.parameters={combiner.output_size: {space: int, lower: 512, upper: 640}}",
    )
    one, two = (
        timed(bench.tune_command(arguments + settings(f"trainer.epochs={n}"))).seconds for n in (1, 2)
    )
    return (2 * one - two) / count


def measure_sharing(bench: Bench) -> int:
    columns, path = 1024, bench.work / "shared.npz"
    block = np.random.default_rng(0).standard_normal((1024, columns), dtype=np.float32)
    x = np.tile(block, (SHARED_BYTES // block.nbytes, 1))
    np.savez(path, x=x, y=x[:, 0])
    del x
    arguments: Command = [path, "--target", "y", "--jobs", "8", *rates(8, "x.encoder.type=passthrough")]
    run(bench.tune_command(arguments))  # builds the prepared store
    return int(run_gauged(bench.tune_command(arguments), held_bytes, PAUSE)["bytes"])


def measure(bench: Bench) -> Json:
    script: Command = [sys.executable, ROOT / "tests/cli/studies.py", str(KILLS)]
    return {
        "kills": run_json([*with_variables(ETUDE_BINARY=bench.etude), *script]),
        "many": measure_overhead(bench),
        "new_widths_seconds": measure_new_widths(bench),
        "shared_bytes": measure_sharing(bench),
    }


def render(results: Json) -> list[Block]:
    many, kills = results["many"], results["kills"]
    early, late = many["marked_bytes"]
    growth = (late - early) / (MANY_TRIALS * (MARKS[1] - MARKS[0]))
    shared = f"Copies of {SHARED_BYTES / 2**30:.3g} GiB of data that eight workers hold"
    goals = [
        at_most(
            f"A trial of one step, over {MANY_TRIALS:,} on one worker", 1e3 * many["seconds"], 5, "{:.2f} ms"
        ),
        at_most(
            "A trial of new widths, less its arithmetic", 1e3 * results["new_widths_seconds"], 20, "{:.1f} ms"
        ),
        at_most("A study's growth in memory with each trial", growth, 512, "{:.0f} bytes"),
        at_most(shared, results["shared_bytes"] / SHARED_BYTES, 1.25),
        at_least(
            "Random kills after which a study's table is the unbroken one's", kills["kills"], KILLS, "{}"
        ),
    ]
    rows: list[Row] = [[goal.subject, goal] for goal in goals]
    memory = ["Its memory after a tenth and after nine tenths", f"{early / MIB:.1f} and {late / MIB:.1f} MiB"]
    return [Table(["What", "Measured"], [*rows[:3], memory, *rows[3:]])]


PARTS = {"trial_costs": Part(measure, render)}
