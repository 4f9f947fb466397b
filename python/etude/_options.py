"""A command's options in Python's terms. The library holds their defaults and checks them."""

from collections.abc import Mapping
from typing import Any, TypedDict

from ._dataset import named
from ._folder import PathLike
from ._library import to_json


class Limits(TypedDict, total=False):
    threads: int | None
    memory_limit: str | int | None


class _Preparation(Limits, total=False):
    set: Mapping[str, Any] | None
    seed: int | None
    validation: Any
    test: Any
    initial_model: PathLike | None


class _Training(_Preparation, total=False):
    overwrite: bool
    resume: bool
    time_limit: float | None
    k_fold: int | None


class PlanOptions(_Preparation, total=False):
    workers: int | None
    latency: str | None
    bandwidth: str | None


class TrainOptions(_Training, total=False):
    debug: bool


class TuneOptions(_Training, total=False):
    trials: int | None
    jobs: int | None
    ensemble: bool


def translate(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[object]]:
    """The library's options, and what must be held for as long as the command runs."""
    options = {name: value for name, value in given.items() if value is not None}
    held = []
    for name in ("data", "validation", "test"):
        if name in options:
            options[name], data = named(options[name])
            held.append(data)
    if "target" in options:
        target = options.pop("target")
        options["targets"] = [str(name) for name in ([target] if isinstance(target, str | int) else target)]
    if isinstance(options.get("set"), Mapping):
        options["set"] = [f"{path}={to_json(value)}" for path, value in options["set"].items()]
    if "memory_limit" in options:
        options["memory_limit"] = str(options["memory_limit"])
    return options, held
