"""The library's statuses, as exceptions."""


class Error(Exception):
    """The base of Etude's exceptions."""


class FailedError(Error, RuntimeError):
    """Something went wrong while running: a write failed, memory ran out, or training diverged."""


class InvalidError(Error, ValueError):
    """Wrong options, config or data."""


class CancelledError(Error):
    """The work was asked to stop before it had a result."""
