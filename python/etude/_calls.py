"""Running one command, with its progress and callbacks."""

from collections.abc import Iterable, Mapping
from typing import Any

from ._callbacks import Callback, Listener, attach
from ._library import Context, Trap
from ._options import translate
from ._progress import showing_progress
from ._results import Result


def call(
    name: str, given: Mapping[str, Any], quiet: bool, callbacks: Iterable[Callback | Listener] = ()
) -> Any:
    """The command's result: a Result, unless the document is a list."""
    if not isinstance(callbacks, Iterable):
        raise TypeError(f"callbacks must be a list, not {callbacks!r}")
    context, trap = Context(), Trap()
    _pointers = [attach(context, callback, trap) for callback in callbacks]
    options, _held = translate(given)
    with showing_progress(context, quiet):
        context.check(context.attempt(name, options), trap)
    document = context.result
    return Result(document, context.result_text) if isinstance(document, dict) else document
