"""What a part of the benchmark is, and what it is given to work with."""

import csv
import io
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from commands import BenchError, Command, Json, run, run_json, with_variables
from page import Block

ROOT = Path(__file__).resolve().parent.parent
THREADS = 2
MIB = 2**20
STEP_PHASES = ("input", "forward", "backward", "update", "communication", "waiting")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def kept(name: str) -> Path:
    """A place for what is costly to make, and the same in every run of the benchmark."""
    folder = user_cache() / "etude-bench"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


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


def read_csv(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text)))


def step_seconds(summary: Json) -> float:
    return float(sum(summary["seconds"][phase] for phase in STEP_PHASES) / summary["steps"])


def input_share(summary: Json) -> float:
    return float(summary["seconds"]["input"] / summary["steps"] / step_seconds(summary))


def step_flops(profile: Json) -> float:
    """Where shards run side by side, a profile has the ops of one thread's."""
    trainer = profile["config"]["trainer"]
    abreast = min(trainer["shards"], profile["engine"]["threads"]) if trainer["threads"] == 1 else 1
    return float(sum(op["flops"] * (1 if op["phase"] == "update" else abreast) for op in profile["ops"]))


@dataclass(frozen=True)
class Bench:
    build: Path
    work: Path  # the part's own, empty at first. ETUDE_CACHE names its `cache`
    rounds: int
    peers: list[str]
    bfloat16: bool
    meanwhile: Callable[[], None]  # runs the parts that time nothing, for a part that mostly waits

    @property
    def etude(self) -> Path:
        return self.build / "etude"

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    @property
    def run_folder(self) -> Path:
        return self.work / "run"

    @property
    def study(self) -> Path:
        return self.work / "study"

    @property
    def package(self) -> Command:
        """Runs the words after it with the Python package in reach."""
        return with_variables(PYTHONPATH=ROOT / "python", ETUDE_LIBRARY=self.build / "libetude.so")

    def write(self, name: str, text: str) -> Path:
        path = self.work / name
        path.write_text(text)
        return path

    def config(self, config: Json, name: str = "config") -> Command:
        return ["-c", self.write(f"{name}.yaml", json.dumps(config))]

    def clear_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)

    def train_command(self, arguments: Command, threads: int = THREADS) -> Command:
        command: Command = [self.etude, "train", *arguments, "-o", self.run_folder, "--overwrite"]
        command += settings("trainer.use_mixed_precision=true") if self.bfloat16 else []
        return [*command, "--threads", str(threads), "--json", "--quiet"]

    def train(self, arguments: Command, **variables: object) -> Json:
        """The run's summary, with the process's times and the `flop_rate` of its steps."""
        summary = run_json([*with_variables(**variables), *self.train_command(arguments)])
        return summary | {"flop_rate": step_flops(self.profile()) / step_seconds(summary)}

    def profile(self) -> Json:
        """Of the latest run."""
        profile: Json = json.loads((self.run_folder / "profile.json").read_text())
        return profile

    def weights(self) -> bytes:
        """Of the latest run."""
        return (self.run_folder / "model/model.safetensors").read_bytes()

    def predict_command(self, *arguments: str | Path) -> Command:
        """With the latest run's model."""
        return [self.etude, "predict", self.run_folder, *arguments, "--threads", str(THREADS), "--quiet"]

    def predict(self, *arguments: str | Path) -> list[dict[str, str]]:
        return read_csv(run(self.predict_command(*arguments)))

    def tune_command(self, arguments: Command) -> Command:
        """The latest study is removed now, so that its removal is not timed."""
        shutil.rmtree(self.study, ignore_errors=True)
        return [self.etude, "tune", "-o", self.study, "--json", "--quiet", *arguments]

    def trials(self) -> list[Json]:
        """Of the latest study, the best first."""
        trials: list[Json] = json.loads(run([self.etude, "trials", self.study, "--json"]))
        return trials


class Needs(Enum):
    """How much of the machine a part needs."""

    TIMING = auto()  # all of it, and once more held to AVX2 where the processor has more
    QUIET = auto()  # all of it, once
    LITTLE = auto()  # it times nothing, and runs beside others
    END = auto()  # all of it at its end. Until then it calls `meanwhile`


@dataclass(frozen=True)
class Part:
    measure: Callable[[Bench], Json]  # its `versions`, if any, are those of the peers
    render: Callable[[Json], list[Block]]
    needs: Needs = Needs.TIMING
    has_bfloat16: bool = False  # whether it runs again with both sides in bfloat16, where that exists
