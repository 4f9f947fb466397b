"""The package's functions."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import c_int
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from ._callbacks import Callback, Listener
from ._calls import call
from ._errors import InvalidError
from ._folder import Folder, PathLike
from ._library import function
from ._model import Model
from ._options import ModelOptions, PlanOptions, TrainOptions, TuneOptions
from ._results import Result
from ._runs import Run, Search

if TYPE_CHECKING:
    from typing_extensions import Unpack

Config = Mapping[str, Any] | PathLike | None
Target = str | int | Sequence[str | int] | None
Command = Literal[
    "cache", "compare", "download", "evaluate", "export", "init", "keys", "plan", "predict", "profile",
    "report", "train", "trials", "tune",
]  # fmt: skip


@contextlib.contextmanager
def _output(output: PathLike | None, options: Mapping[str, Any]) -> Iterator[Folder]:
    if output is None and options.get("resume"):
        raise InvalidError("resume needs the folder, as output")
    if output is None and function("etude_workers", c_int)() > 1:
        raise InvalidError("workers that a launcher has started need a folder that they share, as output")
    folder = Folder(output)
    try:
        yield folder
    except KeyboardInterrupt:
        if folder.is_temporary and any(folder.path.iterdir()):
            folder.keep()
            print(f"interrupted; what was saved is in {folder.path}", file=sys.stderr)
        raise


def train(
    data: Any,
    target: Target = None,
    config: Config = None,
    *,
    output: PathLike | None = None,
    callbacks: Iterable[Callback | Listener] = (),
    quiet: bool = False,
    **options: Unpack[TrainOptions],
) -> Run:
    """Trains a model, as `etude train` does.

    `data` is a path, a list of paths, a data frame, an array, a dict of columns or a Dataset. Features that
    `config`, a dict or a path, does not list are inferred from `target`. Without `output` the run's folder is
    temporary. The other options are the command's: validation, test, set (a dict of paths and values), seed,
    threads, memory_limit, time_limit (seconds), overwrite, resume, initial_model, k_fold and debug.
    """
    with _output(output, options) as folder:
        given = {"data": data, "target": target, "config": config, "output": folder.path, **options}
        summary = call("train", given, quiet, callbacks)
    return Run(folder, summary, threads=options.get("threads"))


def tune(
    data: Any,
    target: Target = None,
    config: Config = None,
    *,
    output: PathLike | None = None,
    quiet: bool = False,
    **options: Unpack[TuneOptions],
) -> Search:
    """Searches the config's `hyperopt` section, or a built-in space, as `etude tune` does.

    The arguments are those of `train`, with trials, jobs and ensemble. Data in memory is stored once, and
    every worker maps that copy.
    """
    if "callbacks" in options:
        raise TypeError("tune takes no callbacks, as its trials run in other processes")
    with _output(output, options) as folder:
        given = {"data": data, "target": target, "config": config, "output": folder.path, **options}
        summary = call("tune", given, quiet)
    return Search(folder, summary or Result({}))  # under a launcher, only the first process has one


def plan(
    data: Any,
    target: Target = None,
    config: Config = None,
    *,
    quiet: bool = False,
    **options: Unpack[PlanOptions],
) -> Result:
    """The parameters, memory and time that `train` would take, as `etude plan` gives them."""
    result: Result = call("plan", {"data": data, "target": target, "config": config, **options}, quiet)
    return result


def load(folder: PathLike, **options: Unpack[ModelOptions]) -> Model:
    """Opens a model, an ensemble, a run or a search's best run. The last two give a Run."""
    if Path(folder, "study.db").exists():
        folder = Path(folder, "best")
    return (Run if Path(folder, "summary.json").exists() else Model)(folder, **options)


def command(name: Command, *, quiet: bool = False, **options: Any) -> Any:
    """Runs any command, with the C library's options and their defaults. Data may be in memory."""
    if name not in get_args(Command):
        raise InvalidError(f"there is no command {name!r}; there are {', '.join(get_args(Command))}")
    return call(name, options, quiet)
