"""Progress and reports in a notebook's cell."""

import fcntl
import html
import os
import re
import struct
import sys
import termios

_ROWS, _COLUMNS = 40, 110
_TOKEN = re.compile(r"\x1b\[(\d*)([A-Za-z])|[\r\n]|[^\x1b\r\n]+")
_UNFINISHED = re.compile(r"(\x1b\[?\d*|)\Z")


def open_terminal() -> tuple[int, int]:
    """The ends to read and to write. The library draws its bar and its leaderboard only on a terminal."""
    try:
        reading, writing = os.openpty()
    except OSError:
        return os.pipe()
    fcntl.ioctl(writing, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
    return reading, writing


class Screen:
    """As much of a terminal as the library uses, shown as one output that is updated in place."""

    def __init__(self) -> None:
        self._lines = [""]
        self._row = self._column = 0
        self._pending = ""
        self._output = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def write(self, text: str) -> None:
        whole, self._pending = _UNFINISHED.split(self._pending + text, maxsplit=1)[:2]
        for token in _TOKEN.finditer(whole):
            if token[2]:
                self._control(token[2], int(token[1] or 1))
            else:
                self._print(token[0])
        self._output.update({"text/plain": "\n".join(self._lines).rstrip()}, raw=True)

    def _control(self, letter: str, count: int) -> None:
        if letter == "A":
            self._row = max(0, self._row - count)
        if letter in "JK":
            self._lines[self._row] = self._lines[self._row][: self._column]
        if letter == "J":
            del self._lines[self._row + 1 :]

    def _print(self, text: str) -> None:
        if text in ("\r", "\n"):
            self._row += text == "\n"
            self._column = 0
            if self._row == len(self._lines):
                self._lines.append("")
            return
        line, end = self._lines[self._row], self._column + len(text)
        self._lines[self._row] = line[: self._column] + text + line[end:]
        self._column = end


def framed(page: str) -> str:
    """A whole page as a cell's output. Its styles stay inside the frame."""
    style = "width: 100%; height: 40em; border: 0; resize: vertical"
    return f'<iframe sandbox title="Etude report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
