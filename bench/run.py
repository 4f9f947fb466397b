"""Measures Etude beside its peers and rewrites the tables of docs/performance.md, which gives the method."""

import argparse
import json
import sys
from pathlib import Path

import accuracy
import large_files
import networks
import overhead
import process
import recovery
import scores
import steps
from harness import ROOT, Bench, BenchError, pin_to_two_cores, say
from page import replace_section

PARTS = {
    "steps": (steps.measure, steps.render),
    "process": (process.measure, process.render),
    "accuracy": (accuracy.measure, accuracy.render),
    "networks": (networks.measure, networks.render),
    "generation": (networks.measure_generation, networks.render_generation),
    "scores": (scores.measure, scores.render),
    "overhead": (overhead.measure, overhead.render),
    "data": (large_files.measure, large_files.render),
    "kills": (recovery.measure_kills, recovery.render_kills),
    "faults": (recovery.measure_faults, recovery.render_faults),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with etude and floor")
    parser.add_argument("--rounds", type=int, default=5, help="of each timing (default: 5)")
    peers = list(steps.PEER_NAMES)
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers, help="for steps (default: all)")
    parser.add_argument("--dry-run", action="store_true", help="print the tables, but leave the page alone")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"unknown part '{part}'; the parts are {', '.join(PARTS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def run_parts(arguments: argparse.Namespace) -> None:
    bench = Bench(arguments.build.resolve(), arguments.rounds, arguments.peers)
    if not (bench.etude.exists() and (bench.build / "floor").exists()):
        raise BenchError(f"{bench.build} lacks etude or floor: run `make bench`")
    bench.work.mkdir(exist_ok=True)
    pin_to_two_cores()
    for part in arguments.parts or PARTS:
        say(f"Measuring {part}")
        measure, render = PARTS[part]
        results = measure(bench)
        bench.write(f"{part}.json", json.dumps(results, indent=1))
        section = render(results)
        print(section, end="\n\n", flush=True)
        if not arguments.dry_run:
            replace_section(ROOT / "docs/performance.md", part, section)


if __name__ == "__main__":
    try:
        run_parts(parse_arguments())
    except BenchError as error:
        sys.exit(f"bench: {error}")
