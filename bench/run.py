"""Measures Etude beside its peers and rewrites the tables of docs/performance.md, which gives the method.

A part that fails stops no other, and makes the exit status 1. A missed target does not.
"""

import argparse
import datetime
import json
import multiprocessing
import os
import shutil
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from commands import BenchError, Json, run, run_json, say, time_limit
from harness import ROOT, THREADS, Bench, Needs, Part
from machine import MODES, available_modes, modes_of, pin_to_two_cores, processor
from page import Kernels, Section, parts_of, publish
from steps import PEER_NAMES

PAGE = ROOT / "docs/performance.md"
ROUNDS = 5
SECONDS_UNTIL_HUNG = 3600  # of a part in one mode, with up to that many rounds
LONGEST = ("faults", "installs")  # of the parts that share the machine: they start first


def find_parts() -> dict[str, Part]:
    """A module beside this one offers its parts as PARTS. They run in the order of the page."""
    here = Path(__file__)
    modules = [import_module(path.stem) for path in here.parent.glob("*.py") if path != here]
    parts = {name: part for module in modules for name, part in getattr(module, "PARTS", {}).items()}
    return {name: parts[name] for name in sorted(parts, key=parts_of(PAGE).index)}


PARTS = find_parts()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--build", type=Path, default=ROOT / "build", help="the folder with etude and floor")
    add("--rounds", type=int, default=ROUNDS, help=f"of each timing (default: {ROUNDS})")
    add("--peers", nargs="+", choices=PEER_NAMES, default=list(PEER_NAMES), help="for steps (default: all)")
    add("--modes", nargs="+", choices=MODES, default=available_modes(), help="(default: the processor's)")
    add("--dry-run", action="store_true", help="print the tables, but leave the page alone")
    add("--saved", action="store_true", help="measure nothing, but take the figures in BUILD/bench")
    options = parser.parse_args()
    for part in options.parts:
        if part not in PARTS:
            parser.error(f"unknown part '{part}'; the parts are {', '.join(PARTS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "bfloat16" in options.modes and "bfloat16" not in available_modes():
        parser.error("this processor has no bfloat16")
    options.build = options.build.resolve()
    return options


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def measure_mode(name: str, mode: str, options: argparse.Namespace, meanwhile: Callable[[], None]) -> Json:
    """A part that fails leaves its folder behind, but for its cache, which could fill the disk."""
    work = options.build / "bench" / name
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    bench = Bench(options.build, work, options.rounds, options.peers, mode == "bfloat16", meanwhile)
    variables = MODES[mode] | {"ETUDE_CACHE": str(bench.cache), "ETUDE_BFLOAT16": ""}
    if PARTS[name].needs is Needs.LITTLE:
        variables["OMP_WAIT_POLICY"] = "passive"
    with environment(variables), ExitStack() as stack:
        stack.callback(bench.clear_cache)
        if PARTS[name].needs is not Needs.END:  # whose children are other parts
            stack.enter_context(time_limit(SECONDS_UNTIL_HUNG * max(1, options.rounds / ROUNDS)))
        before = run_json([bench.build / "floor", "peak"])
        results = PARTS[name].measure(bench)
        after = run_json([bench.build / "floor", "peak"])
    shutil.rmtree(work)
    return {
        "rounds": options.rounds,
        "date": str(datetime.date.today()),
        "processor": processor(),
        "isa": before["isa"],
        "peak": max(before["two_core_flops"], after["two_core_flops"]),
        "etude": run([bench.etude, "--version"]).strip().capitalize(),
        "results": results,
    }


def render(name: str, mode: str, taken: Json) -> Section:
    is_timed = PARTS[name].needs is Needs.TIMING
    kernels = Kernels.AVX512 if is_timed and taken["isa"] == "avx512" else Kernels.USUAL
    parts = name if taken["rounds"] == ROUNDS else f'"{name} --rounds {taken["rounds"]}"'
    held = ", to which everyone is held" if mode == "avx2" else ""
    peak = f", peak {taken['peak'] / 1e9:.0f} GFLOP/s" if is_timed else ""
    software = ", ".join([taken["etude"], *taken["results"].get("versions", [])])
    circumstances = (
        f"`make bench PARTS={parts}` on {taken['date']}, on {THREADS} cores of "
        f"{taken['processor']} with {taken['isa']}{held}{peak}. {software}."
    )
    blocks = [circumstances, *PARTS[name].render(taken["results"])]
    return Section(name, Kernels.BFLOAT16 if mode == "bfloat16" else kernels, blocks, taken["peak"])


class Sitting:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.failed: list[str] = []

    def figures(self, name: str) -> Path:
        return Path(self.options.build, "bench", f"{name}.json")

    def measure(self, name: str, meanwhile: Callable[[], None] = lambda: None) -> None:
        say(f"Measuring {name}")
        start = time.perf_counter()
        modes = modes_of(PARTS[name], self.options.modes)
        figures = {mode: measure_mode(name, mode, self.options, meanwhile) for mode in modes}
        self.figures(name).write_text(json.dumps(figures, indent=1))
        say(f"{name} took {time.perf_counter() - start:.0f} s")

    def show(self, name: str) -> None:
        for mode, taken in json.loads(self.figures(name).read_text()).items():
            section = render(name, mode, taken)
            print(section.text, end="\n\n", flush=True)
            if not self.options.dry_run:
                publish(PAGE, section)

    def succeeds(self, name: str, work: Callable[[str], None]) -> bool:
        try:
            work(name)
        except Exception as error:
            say(f"{name} failed: {error if isinstance(error, BenchError) else traceback.format_exc()}")
            self.failed.append(name)
        return name not in self.failed

    def run_apart(self, waiting: deque[str], at_once: int) -> None:
        """Each part is a process, so that neither its memory nor its crash reaches the next."""
        running: dict[str, BaseProcess] = {}
        while waiting or running:
            while waiting and len(running) < at_once:
                name = waiting.popleft()
                running[name] = multiprocessing.get_context("fork").Process(
                    target=self.exit_after, args=[name]
                )
                running[name].start()
            ended = wait([process.sentinel for process in running.values()])
            for name in [name for name, process in running.items() if process.sentinel in ended]:
                running[name].join()
                status = running.pop(name).exitcode
                if status == 0:
                    self.succeeds(name, self.show)
                else:
                    say(f"{name} ended with status {status}")
                    self.failed.append(name)

    def exit_after(self, name: str) -> None:
        sys.exit(0 if self.succeeds(name, self.measure) else 1)

    def run_all(self, names: list[str]) -> None:
        shared = [name for name in names if PARTS[name].needs is Needs.LITTLE]
        waiting = deque(sorted(shared, key=lambda name: name not in LONGEST))

        def share() -> None:
            self.run_apart(waiting, THREADS)

        self.run_apart(deque(n for n in names if PARTS[n].needs in (Needs.TIMING, Needs.QUIET)), 1)
        for name in (name for name in names if PARTS[name].needs is Needs.END):
            if self.succeeds(name, lambda name: self.measure(name, share)):
                self.succeeds(name, self.show)
        share()


def main(options: argparse.Namespace) -> None:
    sitting, start = Sitting(options), time.perf_counter()
    names = list(dict.fromkeys(options.parts or PARTS))
    if options.saved:
        for name in options.parts or (name for name in names if sitting.figures(name).exists()):
            sitting.succeeds(name, sitting.show)
    elif not all((options.build / program).exists() for program in ("etude", "floor")):
        raise BenchError(f"{options.build} lacks etude or floor: run `make bench`")
    else:
        pin_to_two_cores()
        sitting.run_all(names)
        say(f"The sitting took {(time.perf_counter() - start) / 60:.1f} minutes")
    if sitting.failed:
        raise BenchError(f"these parts failed, and keep their old tables: {' '.join(sitting.failed)}")


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except BenchError as error:
        sys.exit(f"bench: {error}")
