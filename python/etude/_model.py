"""A trained model."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from ._calls import call
from ._columns import Column, array_of, column_of
from ._dataset import Dataset, as_dataset
from ._folder import Folder, PathLike, Stored
from ._frames import frame
from ._library import Context, encode_options, function, when_unused
from ._options import ModelOptions, translate
from ._results import Result
from ._sources import own_files
from ._tables import columns_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?"


def _typed(labels: Sequence[str]) -> dict[str, Any]:
    """The library's labels are text. Those that are all booleans, or all plain numbers, become so again."""
    if set(labels) <= {"True", "False"}:
        return {label: label == "True" for label in labels}
    if all(re.fullmatch(_NUMBER, label, re.ASCII) for label in labels):
        return {label: json.loads(label) for label in labels}
    return {}


class _Loaded:
    """An etude_model. It never changes, so threads share it."""

    def __init__(self, options: dict[str, Any]) -> None:
        context, self._as_parameter_ = Context(), c_void_p()
        open_model = function("etude_model_open", c_int, c_void_p, c_char_p, c_void_p)
        context.check(open_model(context, encode_options(translate(options)[0]), byref(self._as_parameter_)))
        when_unused(self, function("etude_model_free", None, c_void_p), self._as_parameter_)
        self.about: dict[str, Any] = context.result

    def _run(self, context: Context, predictor: c_void_p, data: Any) -> None:
        """Plain columns need not be stored first. Files are read as those of the training were."""
        if isinstance(data, Mapping) or hasattr(data, "iloc"):
            columns = [column_of(name, values) for name, values in columns_of(data).items()]
            run = function("etude_predictor_run", c_int, c_void_p, c_void_p, c_void_p, c_size_t)
            return context.check(
                context.wait(run, predictor, (Column * len(columns))(*columns), len(columns))
            )
        paths = own_files(data)
        dataset = Dataset(paths, reader=self.about["reader"]) if paths else as_dataset(data)
        run = function("etude_predictor_run_data", c_int, c_void_p, c_void_p, c_void_p)
        return context.check(context.wait(run, predictor, dataset._handle), *dataset._traps)

    def predict(self, data: Any) -> dict[str, Any]:
        context, predictor = Context(), c_void_p()
        new = function("etude_predictor_new", c_int, c_void_p, c_void_p, c_void_p)
        context.check(new(context, self, byref(predictor)))
        try:
            self._run(context, predictor, data)
            return {column.name.decode(): array_of(column) for column in _columns(predictor)}
        finally:
            function("etude_predictor_free", None, c_void_p)(predictor)


def _columns(predictor: c_void_p) -> Iterator[Column]:
    index = 0
    while column := function("etude_predictor_column", POINTER(Column), c_void_p, c_size_t)(predictor, index):
        yield column.contents
        index += 1


class Model(Stored):
    """Predicts from raw rows, on any number of threads at once. Once open, that needs no folder."""

    def __init__(self, folder: PathLike | Folder, **options: Unpack[ModelOptions]) -> None:
        super().__init__(folder)
        self._choices = options
        self._options = {"model": self.folder, **options}
        self._loaded = _Loaded(self._options) if self._can_open() else None

    def _can_open(self) -> bool:
        return True

    def _model(self) -> _Loaded:
        self._loaded = self._loaded or _Loaded(self._options)
        return self._loaded

    @property
    def inputs(self) -> list[dict[str, Any]]:
        """Each one's `name`, `type` and `columns`."""
        return list(self._model().about["inputs"])

    @property
    def outputs(self) -> list[dict[str, Any]]:
        """Each one's `name`, `type` and `labels`."""
        return list(self._model().about["outputs"])

    def predict(self, data: Any) -> Any:
        """A data frame with a row for each row of `data`, and the columns that `etude predict` writes."""
        import numpy as np

        columns = self._model().predict(data)
        for output in self.outputs:
            if output["type"] in ("binary", "category") and (typed := _typed(output["labels"])):
                name = f"{output['name']}_predictions"
                kind = np.array(list(typed.values())).dtype  # whichever labels these rows get
                columns[name] = np.array([typed[label] for label in columns[name]], kind)
        return frame(columns, like=data)

    def evaluate(self, data: Any, *, split: str | None = None, quiet: bool = False) -> Result:
        """The metrics on labelled rows, by output. `split` picks those of the data that was trained on."""
        result = call("evaluate", {**self._options, "data": data, "split": split}, quiet)
        (metrics,) = result["metrics"].values()
        return Result(metrics, result.text)

    def __repr__(self) -> str:
        return f"<etude.{type(self).__name__} in {self.folder}>"
