"""`python -m etude` is the command."""

import os
import signal
import sys

from ._library import program


def main() -> None:
    path = program()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would pass that on
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(path, ["etude", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"etude: cannot run {path}: {error.strerror}")


if __name__ == "__main__":
    main()
