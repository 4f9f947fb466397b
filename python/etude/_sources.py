"""Data that the library reads by itself: its own kinds of file, and Arrow streams."""

import ctypes
import glob
import os
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_void_p
from typing import Any

from ._errors import InvalidError
from ._tables import is_from

_ARROW_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".feather": "ipc", ".arrow": "ipc"}
_CLOCK = "%Y-%m-%d %H:%M:%S"


def _paths_of(source: Any) -> list[str]:
    """Empty for data in memory."""
    paths = source if isinstance(source, list | tuple) else [source]
    return list(map(os.fsdecode, paths)) if all(isinstance(path, str | os.PathLike) for path in paths) else []


def _arrow_format(paths: Sequence[str]) -> str | None:
    """Of files that pyarrow must read."""
    return next(
        (kind for end, kind in _ARROW_FORMATS.items() if paths and paths[0].lower().endswith(end)), None
    )


def own_files(source: Any) -> list[str]:
    """Empty unless `source` names files that the library reads itself."""
    paths = _paths_of(source)
    return [] if _arrow_format(paths) else paths


def _read_with_pyarrow(paths: Sequence[str], kind: str) -> Any:
    try:
        import pyarrow.dataset
    except ImportError:
        raise InvalidError(f"{paths[0]}: reading it needs pyarrow; run: pip install pyarrow") from None
    files = [os.path.abspath(file) for path in paths for file in sorted(glob.glob(path)) or [path]]  # noqa: PTH100, PTH207
    try:
        found = pyarrow.dataset.dataset(
            files if len(files) > 1 else files[0], format=kind, partitioning="hive"
        )
    except FileNotFoundError as error:
        raise InvalidError(f"cannot open {error}: No such file or directory") from None
    except (OSError, pyarrow.ArrowException) as error:
        raise InvalidError(f"{paths[0]}: {error}") from None
    names = [name for name in found.schema.names if not name.startswith("__index_level_")]  # pandas adds it
    return found.scanner(names, batch_readahead=2, fragment_readahead=1).to_reader()


def _with_local_clocks(table: Any) -> Any:
    """The library knows no time zones by name, so such times become text with their offsets."""
    if is_from("polars", table):
        zoned = [name for name, kind in table.schema.items() if getattr(kind, "time_zone", None)]
        return (
            table.with_columns(table[name].dt.to_string(f"{_CLOCK}%.f%:z") for name in zoned)
            if zoned
            else table
        )
    if not is_from("pyarrow", table) or not any(getattr(field.type, "tz", None) for field in table.schema):
        return table
    import pyarrow.compute

    arrow = sys.modules["pyarrow"]

    def spell(column: Any) -> Any:
        return pyarrow.compute.strftime(column, f"{_CLOCK}%z") if getattr(column.type, "tz", None) else column

    reader = arrow.RecordBatchReader.from_stream(table)
    schema = arrow.schema(
        f.with_type(arrow.string()) if getattr(f.type, "tz", None) else f for f in reader.schema
    )
    batches = (arrow.record_batch(list(map(spell, batch.columns)), schema=schema) for batch in reader)
    return arrow.RecordBatchReader.from_batches(schema, batches)


def arrow_stream(source: Any) -> tuple[int, object] | None:
    """The address of an ArrowArrayStream and its owner, if that is the way to read `source`."""
    if kind := _arrow_format(paths := _paths_of(source)):
        source = _read_with_pyarrow(paths, kind)
    elif is_from("polars", source) and hasattr(source, "collect"):
        source = source.collect()
    is_column = hasattr(source, "__array__") and not hasattr(source, "schema")
    if is_from("pandas", source) or is_column or not hasattr(source, "__arrow_c_stream__"):
        return None
    capsule = _with_local_clocks(source).__arrow_c_stream__()
    address = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return address(capsule, b"arrow_array_stream"), capsule
