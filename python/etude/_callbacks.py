"""Python code that watches a run, and may stop it."""

import ctypes
import json
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint, c_void_p
from typing import Any

from ._library import Context, Trap, function

_CALLBACK = ctypes.CFUNCTYPE(c_int, c_void_p, c_uint, c_char_p)
# In the order of the ETUDE_EVENT_ bits.
_METHODS = (
    "on_notice",
    "on_run_start",
    "on_step",
    "on_evaluation",
    "on_epoch",
    "on_run_end",
    "on_checkpoint",
)


class Event:
    """Where a run stands. A notice has only `message`, and only an evaluation has `metrics`."""

    epoch: int
    epochs: int
    step: int
    steps: int
    batch_size: int
    learning_rate: float | None
    loss: float | None
    score: float | None
    metrics: dict[str, dict[str, dict[str, float | None]]]
    message: str

    def __init__(self, fields: dict[str, Any], context: Context) -> None:
        vars(self).update(fields)
        self._context = context

    def stop(self) -> None:
        """Ends the run after the current step, as a success that delivers its best model."""
        function("etude_request_stop", None, c_void_p)(self._context)

    def checkpoint(self) -> None:
        """Has the run save its state after the current step, and go on."""
        function("etude_request_checkpoint", None, c_void_p)(self._context)

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"Event({', '.join(fields)})"


class Callback:
    """Only the methods that a subclass overrides are called. Its time is charged to `name`, if it has one,
    and otherwise to the class's name."""

    def on_notice(self, event: Event) -> None: ...
    def on_run_start(self, event: Event) -> None: ...
    def on_step(self, event: Event) -> None: ...
    def on_evaluation(self, event: Event) -> None: ...
    def on_epoch(self, event: Event) -> None: ...
    def on_checkpoint(self, event: Event) -> None: ...
    def on_run_end(self, event: Event) -> None: ...


Listener = Callable[[Event], object]


def _listeners(callback: Callback | Listener) -> dict[int, Listener]:
    """By event."""
    methods: dict[str, Listener]
    if isinstance(callback, Callback):
        own = {name: getattr(callback, name) for name in dir(callback) if name.startswith("on_")}
        if unknown := own.keys() - set(_METHODS):
            raise TypeError(f"{_name(callback)}.{min(unknown)} is not one of {', '.join(_METHODS)}")
        methods = {
            name: method
            for name, method in own.items()
            if getattr(method, "__func__", None) is not getattr(Callback, name)
        }
    elif callable(callback) and not isinstance(callback, type):
        methods = {"on_evaluation": callback}
    else:
        raise TypeError(f"a callback is a function or an instance of etude.Callback, not {callback!r}")
    return {1 << _METHODS.index(name): method for name, method in methods.items()}


def _name(callback: object) -> str:
    return str(getattr(callback, "name", None) or getattr(callback, "__name__", type(callback).__name__))


def attach(context: Context, callback: Callback | Listener, trap: Trap) -> object:
    """Returns what must be held for as long as the context runs commands."""
    listeners = _listeners(callback)

    def receive(_user: object, event: int, fields: bytes) -> None:
        listeners[event](Event(json.loads(fields), context))

    pointer = _CALLBACK(trap.guard(receive))
    add = function("etude_add_callback", c_int, c_void_p, c_char_p, c_uint, _CALLBACK, c_void_p)
    context.check(add(context, _name(callback).encode(), sum(listeners), pointer, None))
    return pointer
