"""Results as data frames."""

import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._tables import is_from


def _cells(column: Any) -> Any:
    """An array with several values in a row becomes one object in each."""
    return list(column) if getattr(column, "ndim", 1) > 1 else column


def frame(columns: Mapping[str, Any], like: object = None) -> Any:
    """Polars for Polars and Arrow for Arrow; otherwise pandas, with the index of `like`, or without pandas a
    dict of columns."""
    if is_from("polars", like):
        return sys.modules["polars"].DataFrame(_listed(columns))
    if is_from("pyarrow", like):
        return sys.modules["pyarrow"].table(_listed(columns))
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        return dict(columns)
    index = like.index if isinstance(like, pandas.DataFrame | pandas.Series) else None
    return pandas.DataFrame({name: _cells(column) for name, column in columns.items()}, index=index)


def _listed(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: column.tolist() if column.ndim > 1 or column.dtype == object else column
        for name, column in columns.items()
    }


def _flattened(record: Mapping[str, Any], whole: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and prefix != f"{whole}.":
            yield from _flattened(value, whole, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def frame_of_records(records: Sequence[Mapping[str, Any]], whole: str = "") -> Any:
    """Nested names are joined by dots, except in the values of the map named `whole`."""
    rows = [dict(_flattened(record, whole)) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return frame({name: [row.get(name) for row in rows] for name in names})
