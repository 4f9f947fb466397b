"""Data sets: rows in the library's store, and the stages that order and change them."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ._columns import Column, array_of, column_of
from ._errors import InvalidError
from ._library import OK, Context, Trap, encode_options, function, when_unused
from ._sources import arrow_stream, own_files
from ._tables import columns_of, columns_of_rows

_MAP = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)


def _read(batch: int) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    while column := function("etude_batch_column", POINTER(Column), c_void_p, c_size_t)(batch, len(columns)):
        columns[column.contents.name.decode()] = array_of(column.contents)
    return columns


def _rows(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    cells = [values.tolist() if values.ndim == 1 else values for values in columns.values()]
    return (dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))


def _checked(result: Any) -> Any:
    if not isinstance(result, Mapping) and not hasattr(result, "columns"):
        raise InvalidError(f"a map must return a dict of columns, not a {type(result).__name__}")
    return result


def _apply(change: Callable[[dict[str, Any]], Any], by_row: bool, batch: int) -> None:
    before = _read(batch)
    for name in before:
        function("etude_batch_drop", None, c_void_p, c_char_p)(batch, name.encode())
    if by_row:
        after = columns_of_rows([_checked(change(row)) for row in _rows(before)])
    else:
        after = columns_of(_checked(change(before)))
    for name, values in after.items():
        function("etude_batch_set", c_int, c_void_p, POINTER(Column))(batch, column_of(name, values))


def _count(stage: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise InvalidError(f"{stage}: expected a whole number from 0 up, found {value}")
    return operator.index(value)


class Dataset:
    """Rows from paths, NumPy, a dict of columns, a list of rows, pandas, Polars, Arrow or Parquet.

    They are copied into the prepared store at once. Each stage gives a new Dataset over the same rows.
    `reader` is the config's preprocessing.reader, for files.
    """

    _maps: tuple[tuple[Trap, object], ...] = ()  # each with its C function, which must stay alive

    def __init__(self, source: Any, *, reader: Mapping[str, Any] | None = None) -> None:
        if paths := own_files(source):
            self._create("from_files", c_char_p(encode_options({"data": paths, "reader": reader})))
        elif reader is not None:
            raise InvalidError("reader is for the files that Etude reads itself; set it in the config")
        elif isinstance(source, Dataset):
            self._maps = source._maps
            self._create("skip", source._handle, c_size_t(0))
        elif stream := arrow_stream(source):
            self._create("from_arrow", c_void_p(stream[0]))
        else:
            columns = [column_of(name, values) for name, values in columns_of(source).items()]
            array = (Column * len(columns))(*columns)
            self._create("from_columns", ctypes.cast(array, c_void_p), c_size_t(len(columns)))

    def _create(self, way: str, *arguments: Any) -> None:
        context, self._handle = Context(), c_void_p()
        create = function(f"etude_data_{way}", c_int, c_void_p, *map(type, arguments), c_void_p)
        when_unused(self, function("etude_data_free", None, c_void_p), self._handle)
        context.check(context.wait(create, *arguments, byref(self._handle)))

    def _then(self, stage: str, *arguments: Any) -> Dataset:
        after = Dataset.__new__(Dataset)
        after._maps = self._maps
        after._create(stage, self._handle, *arguments)
        return after

    def shuffle(self, seed: int = 0) -> Dataset:
        """Mixes the rows, or once there are batches, the batches. A seed gives one order, in every pass."""
        return self._then("shuffle", c_uint64(_count("shuffle", seed)))

    def take(self, count: int) -> Dataset:
        """The first rows, or once there are batches, the first batches."""
        return self._then("take", c_size_t(_count("take", count)))

    def skip(self, count: int) -> Dataset:
        """All but the first rows, or once there are batches, the first batches."""
        return self._then("skip", c_size_t(_count("skip", count)))

    def batch(self, size: int) -> Dataset:
        """Only the last batch may be short. In training, `size` is the batch over all workers."""
        return self._then("batch", c_size_t(_count("batch", size)))

    def map(self, change: Callable[[dict[str, Any]], Any]) -> Dataset:
        """Replaces each row, or once there are batches each batch, by the dict that `change` returns.

        It runs in every pass that you make. For training it runs once, beforehand, and the result is stored.
        """
        if not callable(change):
            raise InvalidError(f"map: expected a function, found a {type(change).__name__}")
        trap, by_row = Trap(), self.batch_size is None
        callback = _MAP(trap.guard(lambda _, batch: _apply(change, by_row, batch)))
        after = self._then("map", callback, c_void_p())
        after._maps += ((trap, callback),)
        return after

    def prefetch(self, batches: int = 2) -> Dataset:
        """Runs the stages so far on another thread, up to that many batches ahead."""
        return self._then("prefetch", c_size_t(_count("prefetch", batches)))

    @property
    def rows(self) -> int:
        return int(function("etude_data_rows", c_size_t, c_void_p)(self._handle))

    @property
    def batch_size(self) -> int | None:
        """None until there are batches."""
        return function("etude_data_batch_size", c_size_t, c_void_p)(self._handle) or None

    def __len__(self) -> int:
        """The rows, or once there are batches, the batches."""
        return -(-self.rows // (self.batch_size or 1))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Rows as dicts of values, or batches as dicts of NumPy arrays."""
        context, cursor, batch = Context(), c_void_p(), c_void_p()
        start = function("etude_cursor_new", c_int, c_void_p, c_void_p, c_void_p)
        advance = function("etude_cursor_next", c_int, c_void_p, c_void_p, c_void_p)
        context.check(start(context, self._handle, byref(cursor)))
        process, reader = os.getpid(), _thread.get_ident()
        try:
            while (status := advance(context, cursor, byref(batch))) == OK and batch.value:
                reader = _thread.get_ident()
                yield from [_read(batch.value)] if self.batch_size else _rows(_read(batch.value))
            context.check(status, *(self._traps if status != OK else ()))
        finally:
            # Closing joins the prefetching thread, which a forked child lacks and a collection may run on.
            if (os.getpid(), _thread.get_ident()) == (process, reader):
                self._close(cursor)
            elif os.getpid() == process and not sys.is_finalizing():
                _thread.start_new_thread(self._close, (cursor,))

    def _close(self, cursor: c_void_p) -> None:
        function("etude_cursor_free", None, c_void_p)(cursor)
        for trap in self._traps:
            with contextlib.suppress(Exception):  # of a prefetched batch that nobody asked for
                trap.release()

    def __repr__(self) -> str:
        batches = f" in batches of {self.batch_size}" if self.batch_size else ""
        return f"<etude.Dataset of {self.rows:,} rows{batches}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Dataset cannot be pickled; pass on what it was made from")

    def _name(self) -> str:
        context, name = Context(), c_char_p()
        give = function("etude_data_name", c_int, c_void_p, c_void_p, c_void_p)
        context.check(context.wait(give, self._handle, byref(name)), *self._traps)
        return (name.value or b"").decode()

    @property
    def _traps(self) -> list[Trap]:
        return [trap for trap, _ in self._maps]


def as_dataset(source: Any) -> Dataset:
    return source if isinstance(source, Dataset) else Dataset(source)


def named(source: Any) -> tuple[str | list[str] | None, object]:
    """What a command takes as its option, and what must be held while it runs."""
    paths = own_files(source)
    if source is None or paths:
        return (paths[0] if len(paths) == 1 else paths or None), None
    dataset = as_dataset(source)
    return dataset._name(), dataset
