"""A command's options in Python's terms. The library holds their defaults and checks them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ._dataset import named
from ._errors import InvalidError
from ._folder import PathLike
from ._library import to_json


class ModelOptions(TypedDict, total=False):
    set: Mapping[str, Any] | None
    threads: int | None
    memory_limit: str | int | None


class _Preparation(ModelOptions, total=False):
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


def _names(target: Any) -> list[str]:
    if getattr(target, "ndim", 0) > 0 and not type(target).__name__.endswith("Index"):
        raise InvalidError(
            "`target` is the name of a column of the data, or a list of names; for X and y, use "
            "etude.EtudeClassifier or etude.EtudeRegressor"
        )
    is_one = isinstance(target, str) or not isinstance(target, Iterable)
    return [str(name) for name in ([target] if is_one else target)]


def _as_yaml(value: Any) -> str:
    """JSON is YAML, but for the characters that YAML refuses or takes for the ends of lines."""
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", to_json(value))


def translate(given: Mapping[str, Any]) -> tuple[dict[str, Any], list[object]]:
    """The library's options, and what must be held for as long as the command runs."""
    options = {name: value for name, value in given.items() if value is not None}
    held = []
    for name in ("data", "validation", "test"):
        if name in options:
            options[name], data = named(options[name])
            held.append(data)
    if "target" in options:
        if "targets" in options:
            raise InvalidError("give all the columns to predict as `target`")
        options["targets"] = _names(options.pop("target"))
    if "set" in options:
        if not isinstance(options["set"], Mapping):
            raise InvalidError('`set` is a dict of paths and values, such as {"trainer.epochs": 20}')
        options["set"] = [f"{path}={_as_yaml(value)}" for path, value in options["set"].items()]
    if "memory_limit" in options:
        options["memory_limit"] = str(options["memory_limit"])
    return options, held
