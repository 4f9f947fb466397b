"""Python's arrays and lists as the library's columns, and those back as arrays."""

import ctypes
import json
import numbers
from collections.abc import Iterable, Iterator, Mapping
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from ._errors import InvalidError

TEXT, LIST = 7, 8
_DTYPES = {1: "bool", 2: "uint8", 3: "int32", 4: "int64", 5: "float32", 6: "float64"}
_TYPES = {dtype: code for code, dtype in _DTYPES.items()}


class Column(ctypes.Structure):
    """An etude_column. `owner` holds what it points to."""

    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("type", c_int),
        ("values", c_void_p),
        ("rows", c_size_t),
        ("stride", c_size_t),
        ("rank", c_size_t),
        ("shape", POINTER(c_size_t)),
    )
    owner: object


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, numbers.Real):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or getattr(cell, "ndim", 0) > 0


def _in_json(item: Any) -> Any:
    if isinstance(item, set | frozenset):
        return sorted(item, key=str)
    return item.tolist() if hasattr(item, "tolist") else str(item)


def _spell(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell
    if _is_list(cell) or isinstance(cell, dict):
        return json.dumps(cell, default=_in_json, ensure_ascii=False)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if _is_missing(cell):
        return None
    return str(cell.total_seconds() if hasattr(cell, "total_seconds") else cell)


def _texts(cells: list[Any]) -> tuple[Any, Any]:
    """An array of C strings, and the one buffer that they lie in."""
    import numpy as np

    spelt = [cell if type(cell) is str else _spell(cell) for cell in cells]
    joined = "\0".join([text or "" for text in spelt])
    if joined.count("\0") >= len(spelt):
        joined = "\0".join([(text or "").replace("\0", " ") for text in spelt])
    buffer = np.frombuffer(f"\0{joined}\0".encode(errors="replace"), np.uint8)
    pointers = np.flatnonzero(buffer == 0)[: len(spelt)] + buffer.ctypes.data + 1
    pointers[np.fromiter((text is None for text in spelt), bool, len(spelt))] = 0
    return pointers, buffer


def _has_lost_digits(array: Any, cells: Iterable[Any]) -> bool:
    """NumPy makes floats of integers that have gaps, which merges long identifiers."""
    is_long = array.dtype == "float64" and array.ndim == 1 and (abs(array) >= 2.0**53).any()
    return bool(is_long) and any(isinstance(cell, numbers.Integral) for cell in cells)


def _stacked(cells: list[Any]) -> Any:
    """The cells as one array of numbers, or None. Rows of integers are tokens, whose number may vary."""
    import numpy as np

    kinds: set[Any] = set(map(type, cells))
    if kinds and kinds <= {bool, np.bool_}:
        return np.array(cells)
    if all(issubclass(kind, numbers.Real) for kind in kinds - {type(None)}) and bool not in kinds:
        array = np.array([np.nan if cell is None else cell for cell in cells])
        return array if array.dtype.kind in "iuf" and not _has_lost_digits(array, cells) else None
    if not all(hasattr(kind, "__array__") or hasattr(kind, "__array_interface__") for kind in kinds):
        return None
    rows = [np.asarray(cell) for cell in cells]
    first = rows[0]
    if first.dtype.kind not in "biuf" or (first.ndim == 1 and first.dtype.kind == "i"):
        return None
    return np.stack(rows) if all(row.shape == first.shape for row in rows) else None


def _has_own_type(values: Any) -> bool:
    """Such as integers with gaps, or times with a zone, which NumPy lacks."""
    import numpy as np

    can_list = hasattr(values, "to_pylist") or hasattr(values, "to_list")
    return can_list and not isinstance(getattr(values, "dtype", None), np.dtype)


def _cells(values: Any) -> Iterator[Any]:
    """Of a column with its own type; listed only if they are asked for."""
    yield from values.to_pylist() if hasattr(values, "to_pylist") else values.to_list()


def _array_or_cells(name: str, values: Any) -> Any:
    """An array of numbers where the values are those, without a copy if possible; otherwise a list."""
    import numpy as np

    if hasattr(values, "toarray"):
        values = values.toarray()
    if isinstance(values, str | bytes | Mapping | set | frozenset) or not hasattr(values, "__iter__"):
        raise InvalidError(
            f"column '{name}' must have a value for each row, not be one {type(values).__name__}"
        )
    if not hasattr(values, "__array__"):
        return list(values)
    if np.ma.is_masked(values):
        return values.tolist()
    array = np.asarray(values)
    if array.ndim == 0 or array.dtype.kind in "cV":
        raise InvalidError(f"column '{name}' must have real numbers, text, dates or lists, one for each row")
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if _has_own_type(values) and (array.dtype.kind not in "biuf" or _has_lost_digits(array, _cells(values))):
        return list(_cells(values))
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "M":
        return np.where(np.isnat(array), np.array(None), np.datetime_as_string(array, "auto")).tolist()
    return array.tolist()


def _native(array: Any) -> Any:
    """In a type that the library takes, with each row dense."""
    import numpy as np

    if array.dtype.name not in _TYPES or not array.dtype.isnative:
        small, large = ("float32", "float64") if array.dtype.kind == "f" else ("int32", "int64")
        array = array.astype(small if np.can_cast(array.dtype, small) else large)
    is_dense = len(array) and array[:1].flags.c_contiguous and array.strides[0] >= array[:1].nbytes
    return array if is_dense else np.ascontiguousarray(array)


def column_of(name: str, values: Any) -> Column:
    values = _array_or_cells(name, values)
    if not isinstance(values, list) and values.dtype.name == "uint64" and values.max(initial=0) >> 63:
        values = [_spell(cell) for cell in values.tolist()]
    array, buffer = _stacked(values) if isinstance(values, list) else values, None
    if array is None:
        present = next((cell for cell in values if not _is_missing(cell)), None)
        are_lists = _is_list(present) and all(_is_list(cell) or _is_missing(cell) for cell in values)
        kind, (array, buffer) = LIST if are_lists else TEXT, _texts(values)
    else:
        array = _native(array)
        kind = _TYPES[array.dtype.name]
    shape = (c_size_t * (array.ndim - 1))(*array.shape[1:])
    stride = array.strides[0] if len(array) > 1 else 0
    label = name.replace("\0", " ").encode(errors="replace")
    column = Column(
        ctypes.sizeof(Column), label, kind, array.ctypes.data, len(array), stride, len(shape), shape
    )
    column.owner = array, buffer
    return column


def array_of(column: Column) -> Any:
    """A copy. Texts and lists are objects, and None where missing."""
    import numpy as np

    dtype = np.dtype(_DTYPES.get(column.type, "uintp"))
    array = np.empty((column.rows, *column.shape[: column.rank]), dtype)
    if array.size:
        stride = column.stride or array[:1].nbytes
        memory = (ctypes.c_char * (stride * (column.rows - 1) + array[:1].nbytes)).from_address(column.values)
        array[...] = np.ndarray(array.shape, dtype, memory, strides=(stride, *array.strides[1:]))
    if column.type in _DTYPES:
        return array
    parse = _parse_list if column.type == LIST else str
    cells = (parse(ctypes.string_at(at).decode()) if at else None for at in array.tolist())
    return np.fromiter(cells, object, column.rows)


def _parse_list(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # JSON has no infinity
        return text
