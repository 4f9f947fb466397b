"""The long forms of two tests: runs killed at random, and every write and allocation failed in turn."""

import sys
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, THREADS, Bench, BenchError, Command, Json, run_json, say
from page import circumstances, table

KILLS = ((200, 5), (100, 1))  # runs, and steps_per_checkpoint
IMAGE_STRIDE = 31  # between the allocations that are failed in the run on images


def measure_kills(bench: Bench) -> Json:
    """A run that ends differently fails the script, and so the benchmark."""
    tallies = {}
    for runs, cadence in KILLS:
        say(f"  {runs} runs with steps_per_checkpoint: {cadence}")
        tallies[cadence] = run_json(
            [sys.executable, ROOT / "tests/cli/kills.py", str(runs), str(cadence)],
            {"ETUDE_BINARY": str(bench.etude)},
        )
    return {"tallies": tallies, "circumstances": circumstances(bench, [])}


def render_kills(results: Json) -> str:
    header = [
        "`steps_per_checkpoint`",
        "Kills",
        "Runs killed, all ending as the unbroken one",
        "Last resumed mid-epoch",
    ]
    rows = (
        [str(cadence), *(str(tally[key]) for key in ("kills", "runs", "mid_epoch"))]
        for cadence, tally in results["tallies"].items()
    )
    return f"{results['circumstances']}\n\n{table(header, rows)}"


def measure_faults(bench: Bench) -> Json:
    """Each core takes its share of the calls."""
    program = bench.build / "sanitize/faults"
    if not program.exists():
        raise BenchError(f"{program} is missing: run `make bench PARTS=faults`")
    tallies = {}
    for run, stride in (("table", 1), ("images", IMAGE_STRIDE)):
        commands: list[Command] = [
            [program, run, *map(str, (THREADS, THREADS * stride, 1 + n))] for n in range(THREADS)
        ]
        with ThreadPoolExecutor(THREADS) as pool:
            shares = list(pool.map(run_json, commands))
        for kind in ("write", "allocation"):
            sums = {key: sum(share[kind][key] for share in shares) for key in ("trials", "errors")}
            tallies[f"{run.capitalize()}: {kind}s"] = {"calls": shares[0][kind]["calls"], **sums}
    return {"tallies": tallies, "circumstances": circumstances(bench, [])}


def render_faults(results: Json) -> str:
    header = ["Failed in turn", "Calls", "Trials", "Gave a clear error, then resumed", "Did no harm"]
    rows = (
        [
            name,
            *(
                f"{count:,}"
                for count in (
                    tally["calls"],
                    tally["trials"],
                    tally["errors"],
                    tally["trials"] - tally["errors"],
                )
            ),
        ]
        for name, tally in results["tallies"].items()
    )
    return f"{results['circumstances']}\n\n{table(header, rows)}"


PARTS = {"kills": (measure_kills, render_kills), "faults": (measure_faults, render_faults)}
