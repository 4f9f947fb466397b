"""The library's statuses, as exceptions."""

import re

_SWITCHES = "csv|debug|ensemble|input-only|overwrite|resume"
_VALUES = (
    "bandwidth|k-fold|keep|latency|memory-limit|seed|split|steps|target|test|threads|time-limit|validation|"
    "workers"
)
_RENAMED = {"-c": "config", "-o": "output", "--from": "initial_model", "--set": "set"}


class Error(Exception):
    """The base of Etude's exceptions."""


class FailedError(Error, RuntimeError):
    """Something went wrong while running: a write failed, memory ran out, or training diverged."""


class InvalidError(Error, ValueError):
    """Wrong options, config or data."""


class CancelledError(Error):
    """The work was asked to stop before it had a result."""


def _as_option(flag: re.Match[str]) -> str:
    name = _RENAMED.get(flag[0], flag[0][2:].replace("-", "_"))
    return f"`{name}=True`" if flag[1] else f"`{name}`"


def in_python_terms(message: str) -> str:
    """The library's messages name the command's flags."""
    flags = rf"(?<!\S)(?:--({_SWITCHES})|--(?:{_VALUES})|{'|'.join(_RENAMED)})(?![\w`-])"
    return re.sub(flags, _as_option, message)
