"""Where the contenders and the data are, and how to run them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
THREADS = 2

Json = dict[str, Any]
Command = list[str | Path]


class BenchError(Exception):
    """Something that the person running the benchmark must put right."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(command: Command, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, command))} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def run_json(command: Command, environment: dict[str, str] | None = None) -> Json:
    result: Json = json.loads(run(command, environment))
    return result


def pin_to_two_cores() -> None:
    """Children inherit the choice. Two hardware threads of one core count once."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < THREADS:
        raise BenchError("the benchmark needs two cores")
    os.sched_setaffinity(0, list(cores.values())[:THREADS])


def peer_command(peer: str, script: str) -> Command:
    """Runs a script of bench/peers in the peer's own Python, which is created on first use."""
    python = os.environ.get(f"ETUDE_BENCH_{peer.upper()}")
    if not python:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "etude-peers" / peer
        python = str(folder / "bin/python")
        if not Path(python).exists() and subprocess.call([ROOT / "scripts/create_peer", peer, folder]) != 0:
            raise BenchError(f"cannot create an environment for {peer}")
    return [python, ROOT / "bench/peers" / script]


def dataset(name: str) -> Path:
    path = Path(os.environ.get("ETUDE_TEST_DATA") or ROOT.parent / "shared/data") / name
    if not path.exists():
        raise BenchError(
            f"{path} is missing: set ETUDE_TEST_DATA to the folder that docs/performance.md describes"
        )
    return path


def fashion_mnist() -> tuple[Path, Path]:
    """The training images and the test images."""
    folder = Path(os.environ.get("DEMO_DATA") or "/usr/share/datasets/fashion-mnist")
    return folder / "train-images-idx3-ubyte.gz", folder / "t10k-images-idx3-ubyte.gz"


def settings(*assignments: str) -> Command:
    return [word for assignment in assignments for word in ("--set", assignment)]


@dataclass(frozen=True)
class Bench:
    build: Path
    rounds: int
    peers: list[str]

    @property
    def etude(self) -> Path:
        return self.build / "etude"

    @property
    def work(self) -> Path:
        return self.build / "bench"

    @property
    def run_folder(self) -> Path:
        return self.work / "run"

    def write(self, name: str, text: str) -> Path:
        path = self.work / name
        path.write_text(text)
        return path

    def train_command(self, arguments: Command) -> Command:
        common: Command = [
            "-o",
            self.run_folder,
            "--overwrite",
            "--threads",
            str(THREADS),
            "--json",
            "--quiet",
        ]
        return [self.etude, "train", *arguments, *common]

    def train(self, arguments: Command, environment: dict[str, str] | None = None) -> Json:
        """The run's summary, with the whole process's `wall_seconds`."""
        cache = {"ETUDE_CACHE": str(self.work / "cache")}
        start = time.perf_counter()
        summary = run_json(self.train_command(arguments), cache | (environment or {}))
        return summary | {"wall_seconds": time.perf_counter() - start}
