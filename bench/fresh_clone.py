"""How long `make test` takes a newcomer."""

import tempfile
from pathlib import Path

from commands import Command, Json, timed
from harness import Bench, Needs, Part
from installs import clone
from page import Block, Row, Table, at_most

TARGET_SECONDS = 300
INHERITED = (
    "MAKEFLAGS",
    "MAKELEVEL",
    "BUILD_DIR",
    "CMAKE_C_COMPILER_LAUNCHER",
    "ETUDE_CACHE",
    "ETUDE_TEST_DATA",
)


def measure(_: Bench) -> Json:
    clean: Command = ["env", *(f"--unset={name}" for name in INHERITED)]
    with tempfile.TemporaryDirectory() as scratch:
        done = timed([*clean, "make", "-C", clone(Path(scratch, "etude")), "test"])
    return {"seconds": done.seconds, "processor_seconds": done.processor_seconds}


def render(results: Json) -> list[Block]:
    seconds = at_most("`make test` in a fresh clone, seconds", results["seconds"], TARGET_SECONDS, "{:.0f}")
    row: Row = ["`make test`", seconds, f"{results['processor_seconds']:.0f}"]
    return [Table(["In a fresh clone", "Seconds", "Processor seconds"], [row])]


PARTS = {"fresh_clone": Part(measure, render, Needs.QUIET)}
