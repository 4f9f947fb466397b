"""Ctrl-C while the main thread is inside the library, where Python runs no handler."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_END = 0  # no signal has this number


def _watch(pipe: int, cancel: Callable[[], None], earlier: int) -> None:
    while (number := os.read(pipe, 1)[0]) != _END:
        if number == signal.SIGINT:
            cancel()
        if earlier >= 0:  # an event loop's
            with contextlib.suppress(OSError):
                os.write(earlier, bytes([number]))


@contextlib.contextmanager
def _watching(cancel: Callable[[], None]) -> Iterator[None]:
    """Python's own C handler writes each signal's number to a pipe, which a thread reads."""
    reading, writing = os.pipe()
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, reading)
        undo.callback(os.close, writing)
        os.set_blocking(writing, False)
        earlier = signal.set_wakeup_fd(writing)
        undo.callback(signal.set_wakeup_fd, earlier)
        watcher = threading.Thread(target=_watch, args=(reading, cancel, earlier), daemon=True)
        watcher.start()
        undo.callback(watcher.join)
        undo.callback(os.write, writing, bytes([_END]))
        yield


@contextlib.contextmanager
def cancel_on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C calls `cancel` at once. The program's own handler runs when the block is over, or at a second
    Ctrl-C while Python code runs inside it, such as a callback that hangs."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[int] = []

    def defer(number: int, frame: FrameType | None) -> None:
        if caught:
            handler(number, frame)
        caught.append(number)

    signal.signal(signal.SIGINT, defer)
    signal.siginterrupt(signal.SIGINT, False)
    try:
        with _watching(cancel):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(signal.SIGINT, None)
