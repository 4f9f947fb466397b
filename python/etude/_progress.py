"""The library writes its progress to a file descriptor. This brings it to wherever Python's output goes."""

import codecs
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from ctypes import c_int, c_void_p

from ._library import Context, function

_END = b"\0"  # a process forked meanwhile may hold the stream open


def _relay(source: int, write: Callable[[str], object]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    chunk = b""
    while not chunk.endswith(_END):
        chunk = os.read(source, 1 << 16)
        if text := decoder.decode(chunk.removesuffix(_END)):
            with contextlib.suppress(Exception):  # the library would block on a stream that nobody reads
                write(text)


@contextlib.contextmanager
def _relayed(ends: tuple[int, int], write: Callable[[str], object]) -> Iterator[int]:
    reading, writing = ends
    relay = threading.Thread(target=_relay, args=(reading, write), daemon=True)
    relay.start()
    try:
        yield writing
    finally:
        os.write(writing, _END)
        relay.join()
        os.close(writing)
        os.close(reading)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _destination() -> contextlib.AbstractContextManager[int]:
    if _in_notebook():
        from ._notebook import Screen, open_terminal

        return _relayed(open_terminal(), Screen().write)
    sys.stderr.flush()
    if sys.stderr is sys.__stderr__:
        return contextlib.nullcontext(2)
    return _relayed(os.pipe(), sys.stderr.write)


@contextlib.contextmanager
def showing_progress(context: Context, quiet: bool) -> Iterator[None]:
    """The context must run nothing after the block."""
    if quiet or sys.stderr is None:
        yield
        return
    with _destination() as descriptor:
        context.check(function("etude_show_progress", c_int, c_void_p, c_int)(context, descriptor))
        yield
