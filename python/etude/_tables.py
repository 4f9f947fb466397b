"""The columns of any kind of table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import InvalidError


def is_from(package: str, value: object) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def columns_of_rows(rows: Sequence[Mapping[Any, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): [row.get(name) for row in rows] for name in names}


def _by_name(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    columns = {}
    for name, values in pairs:
        if str(name) in columns:
            raise InvalidError(f"the data set: column '{name}' appears twice")
        columns[str(name)] = values
    return columns


def columns_of(source: Any) -> dict[str, Any]:
    """A table's columns, without a copy. Those of a matrix are column_1, column_2 and so on."""
    import numpy as np

    if isinstance(source, Mapping) or (is_from("pandas", source) and source.ndim == 2):
        return _by_name(source.items())
    if hasattr(source, "column_names"):
        return _by_name((name, source[name]) for name in source.column_names)
    if hasattr(source, "get_columns"):
        return _by_name((series.name, series) for series in source.get_columns())
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        return columns_of_rows(source)
    if isinstance(source, list | tuple):
        source = np.array(source, object)
    source = source.toarray() if hasattr(source, "toarray") else source
    if not hasattr(source, "__array__"):
        raise InvalidError(
            f"a {type(source).__name__} is no data; give a path, a data frame, an array or a dict of columns"
        )
    if fields := getattr(getattr(source, "dtype", None), "names", None):
        return {name: source[name] for name in fields}
    rank = np.ndim(source)
    if rank == 2:
        matrix = np.asarray(source) if not np.ma.is_masked(source) else source
        return {f"column_{i + 1}": matrix[:, i] for i in range(matrix.shape[1])}
    return {"array" if rank > 2 else str(getattr(source, "name", None) or "column_1"): source}
