"""Running, timing and watching processes."""

import json
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
Command = list[str | Path]
Key = TypeVar("Key")
Sample = TypeVar("Sample")

# Runs the words after it in a network of their own, with nothing but loopback.
ISOLATED: Command = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


class BenchError(Exception):
    """Something that the person running the benchmark must put right."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def with_variables(**variables: object) -> Command:
    """Runs the words after it with these in the environment."""
    return ["env", *(f"{name}={value}" for name, value in variables.items())] if variables else []


def failure(command: Command, status: int, complaint: str) -> BenchError:
    return BenchError(f"{shlex.join(map(str, command))[:1000]} ended with status {status}:\n{complaint}")


@dataclass(frozen=True)
class Done:
    output: str
    seconds: float
    processor_seconds: float


def timed(command: Command) -> Done:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, start = used(), time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        raise failure(command, done.returncode, done.stderr)
    return Done(done.stdout, seconds, used() - before)


def run(command: Command) -> str:
    return timed(command).output


def run_json(command: Command) -> Json:
    """The object that the command prints last, with its `wall_seconds` and `processor_seconds`."""
    done = timed(command)
    result: Json = json.loads(done.output[done.output.rfind("\n{") + 1 :])
    return result | {"wall_seconds": done.seconds, "processor_seconds": done.processor_seconds}


def alternate(samplers: Mapping[Key, Callable[[], Sample]], rounds: int) -> dict[Key, list[Sample]]:
    """Each round goes the other way, so that a drift of the machine favours nobody."""
    samples: dict[Key, list[Sample]] = {name: [] for name in samplers}
    for number in range(rounds):
        for name in list(samplers)[:: -1 if number % 2 else 1]:
            samples[name].append(samplers[name]())
    return samples


# ---- Watching ----


@contextmanager
def watched(command: Command, pause: float, output: str | Path = os.devnull) -> Iterator[Iterator[int]]:
    """Gives the process's id again and again while it runs. Whoever stops looking kills it."""
    with (
        tempfile.TemporaryFile("w+") as log,
        Path(output).open("w") as printed,
        subprocess.Popen(command, stdout=printed, stderr=log) as process,
    ):

        def looks() -> Iterator[int]:
            while process.poll() is None:
                yield process.pid
                time.sleep(pause)
            if process.returncode != 0:
                log.seek(0)
                raise failure(command, process.returncode, log.read())

        try:
            yield looks()
        finally:
            process.kill()


def process_file(pid: int, name: str) -> str:
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def children(pid: int) -> list[int]:
    return [int(word) for word in process_file(pid, f"task/{pid}/children").split()]


def descendants(pid: int) -> list[int]:
    """Whichever thread started them."""
    threads = []
    with suppress(OSError):
        threads = [thread.name for thread in Path(f"/proc/{pid}/task").iterdir()]
    own = [int(word) for thread in threads for word in process_file(pid, f"task/{thread}/children").split()]
    return [each for child in own for each in (child, *descendants(child))]


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """When it passes, all that this process has started is killed, and the block fails."""

    def give_up(*_: object) -> None:
        for pid in descendants(os.getpid()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        raise BenchError(f"it had not ended after {seconds / 60:.0f} minutes")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def size_in(pid: int, file: str, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", process_file(pid, file), re.MULTILINE)
    return 1024 * int(found[1]) if found else 0


def private_bytes(pid: int) -> int:
    return size_in(pid, "status", "RssAnon")


def held_bytes(pid: int) -> int:
    """By a process and its children, with each shared page counted once. 0 if one ends meanwhile."""
    sizes = [size_in(member, "smaps_rollup", "Pss") for member in [pid, *children(pid)]]
    return sum(sizes) if all(sizes) else 0


def run_gauged(command: Command, gauge: Callable[[int], int], pause: float) -> Json:
    """The command's `wall_seconds`, and the most `bytes` that the gauge showed."""
    start = time.perf_counter()
    with watched(command, pause) as looks:
        most = max(map(gauge, looks), default=0)
    return {"wall_seconds": time.perf_counter() - start, "bytes": most}
