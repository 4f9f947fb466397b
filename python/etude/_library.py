"""Finding libetude, calling it, and turning its statuses into exceptions. ctypes releases the GIL."""

import ctypes
import functools
import json
import os
import weakref
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

from ._errors import CancelledError, FailedError, InvalidError, in_python_terms
from ._signals import cancel_on_interrupt

OK, FAILED, INVALID, CANCELLED = range(4)
_ERRORS = {INVALID: InvalidError, CANCELLED: CancelledError}
_NAME = "libetude.so.0"


def _location() -> str:
    if chosen := os.environ.get("ETUDE_LIBRARY"):
        return chosen
    own = Path(__file__).parent / "lib" / _NAME
    return str(own) if own.exists() else _NAME


def program() -> str:
    """The command, which lies beside the library or in ../bin."""
    folder = Path(_location()).parent
    places = (folder / "etude", folder.parent / "bin/etude") if folder != Path() else ()
    return next((str(place) for place in places if place.is_file()), "etude")


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_location())
    except OSError as error:
        raise ImportError(f"cannot load Etude's library ({error}); ETUDE_LIBRARY names its file") from None


@functools.cache
def function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of the library, with these C types. The first one loads the library."""
    return ctypes.CFUNCTYPE(result, *arguments)((name, _library()))


def version() -> str:
    text: bytes = function("etude_version", c_char_p)()
    return text.decode()


def when_unused(
    owner: object, release: Callable[..., object], *arguments: object, at_exit: bool = False
) -> Callable[[], object]:
    """Releases something once: when the result is called, or the owner goes, but never in a forked child.

    Without `at_exit` the end of the process releases it, as exit handlers and daemon threads may use it.
    """
    creator = os.getpid()
    finalizer = weakref.finalize(owner, lambda: os.getpid() == creator and release(*arguments))
    finalizer.atexit = at_exit
    return finalizer


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"a config or an option cannot hold {type(value).__name__} objects")


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, ensure_ascii=False, allow_nan=False)
    except ValueError as error:
        raise InvalidError(f"a config or an option holds NaN, an infinity or itself: {error}") from None


def encode_options(options: Mapping[str, Any]) -> bytes:
    """An option that is None keeps the library's default."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return to_json(given).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10]
        raise InvalidError(f"a path or another option is not UTF-8, near {near!a}") from None


class Trap:
    """Carries an exception from a Python function that the library calls, around the library's frames."""

    def __init__(self) -> None:
        self._caught: list[BaseException] = []

    def guard(self, body: Callable[..., int | None]) -> Callable[..., int]:
        """`body` as a function that returns a status: its own, OK for None, or FAILED if it raises."""

        def guarded(*arguments: Any) -> int:
            try:
                return body(*arguments) or OK
            except BaseException as error:
                self._caught.append(error)
                return FAILED

        return guarded

    def release(self) -> None:
        """Raises the first exception caught since the last release, if there is one."""
        caught, self._caught = self._caught, []
        if caught:
            raise caught[0]


class Context:
    """An etude_context, which ctypes accepts as a c_void_p. One thread uses it at a time."""

    def __init__(self) -> None:
        self._as_parameter_ = c_void_p(function("etude_context_new", c_void_p)())
        if not self._as_parameter_:
            raise MemoryError
        self._free = function("etude_context_free", None, c_void_p)

    def __del__(self) -> None:
        if hasattr(self, "_free"):
            self._free(self)

    def _text(self, name: str) -> str:
        text: bytes = function(name, c_char_p, c_void_p)(self)
        return text.decode(errors="replace")

    @property
    def result(self) -> Any:
        return json.loads(self._text("etude_result") or "null")

    @property
    def result_text(self) -> str:
        return self._text("etude_result_text")

    def cancel(self) -> None:
        function("etude_cancel", None, c_void_p)(self)

    def check(self, status: int, *traps: Trap) -> None:
        """Raises what a trap has caught, or else the error of a call that has failed."""
        for trap in traps:
            trap.release()
        if status != OK:
            raise _ERRORS.get(status, FailedError)(in_python_terms(self._text("etude_error")))

    def wait(self, call: Callable[..., int], *arguments: Any) -> int:
        """Makes a long call with the context as its first argument. Ctrl-C cancels it, and is then raised."""
        with cancel_on_interrupt(self.cancel):
            return call(self, *arguments)

    def attempt(self, name: str, options: Mapping[str, Any]) -> int:
        """Runs the command etude_NAME, and returns its status."""
        return self.wait(function(f"etude_{name}", c_int, c_void_p, c_char_p), encode_options(options))

    def command(self, name: str, options: Mapping[str, Any]) -> Any:
        """The same, but returns its result or raises its error."""
        self.check(self.attempt(name, options))
        return self.result
