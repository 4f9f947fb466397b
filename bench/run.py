"""Measures Etude beside its peers and rewrites the tables of docs/performance.md, which gives the method."""

import argparse
import json
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from harness import ROOT, Bench, BenchError, Json, pin_to_two_cores, say
from page import replace_section
from steps import PEER_NAMES

Part = tuple[Callable[[Bench], Json], Callable[[Json], str]]


def find_parts() -> dict[str, Part]:
    """A module beside this one offers its parts as PARTS: a name, with what measures and what renders it."""
    here = Path(__file__)
    modules = [import_module(path.stem) for path in sorted(here.parent.glob("*.py")) if path != here]
    return {name: part for module in modules for name, part in getattr(module, "PARTS", {}).items()}


PARTS = find_parts()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with etude and floor")
    parser.add_argument("--rounds", type=int, default=5, help="of each timing (default: 5)")
    peers = list(PEER_NAMES)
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
