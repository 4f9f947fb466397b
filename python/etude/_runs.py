"""What `train` and `tune` deliver."""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import InvalidError
from ._folder import Folder, PathLike, Reported
from ._frames import frame_of_records
from ._library import Context
from ._model import Model
from ._options import ModelOptions
from ._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _read_summary(folder: Path) -> Result:
    try:
        return Result(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read summary.json in {folder}: {error}") from None


class Run(Model, Reported):
    """A trained model, with the record of its training."""

    def __init__(
        self, folder: PathLike | Folder, summary: Result | None = None, **options: Unpack[ModelOptions]
    ) -> None:
        super().__init__(folder, **options)
        self.summary = summary or _read_summary(self.folder)

    def _can_open(self) -> bool:
        """A cross-validation has only its folds' models, and a worker on another host may have no files."""
        return (self.folder / "model").exists()

    @property
    def metrics(self) -> dict[str, dict[str, dict[str, float]]]:
        """By split, output and metric."""
        metrics: dict[str, Any] = self.summary["metrics"]
        return metrics

    @property
    def history(self) -> Any:
        """A data frame with a row for each evaluation, and columns such as `validation.price.loss`."""
        if "folds" in self.summary:
            raise InvalidError(f"each fold has its own history; load one, such as {self.folder / 'fold_1'}")
        records = [json.loads(line) for line in (self.folder / "metrics.jsonl").read_bytes().splitlines()]
        for record in records:
            del record["version"]
            record.update(record.pop("metrics"))
        return frame_of_records(records)

    def __repr__(self) -> str:
        return self.summary.text or super().__repr__()


class Trials(Reported):
    """The trials in a study's folder."""

    def _records(self) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = Context().command("trials", {"study": self.folder})
        return records

    def _winner(self) -> dict[str, Any]:
        for record in self._records():
            if record["status"] != "failed" and record["score"] is not None:
                return record
        raise InvalidError("no trial has a score")

    @property
    def trials(self) -> Any:
        """A data frame of all trials, the best first. A parameter's column is `params.NAME`."""
        return frame_of_records(self._records(), whole="params")

    @property
    def best_params(self) -> dict[str, Any]:
        return dict(self._winner()["params"])

    @property
    def best_score(self) -> float:
        return float(self._winner()["score"])


class Search(Trials):
    """The outcome of `tune`. Search(folder) opens an earlier one."""

    def __init__(self, folder: PathLike | Folder, summary: Result | None = None) -> None:
        super().__init__(folder)
        self.summary = _read_summary(self.folder) if summary is None else summary

    @functools.cached_property
    def best(self) -> Run:
        return Run(self._folder / "best")

    @functools.cached_property
    def ensemble(self) -> Model:
        """Only after `tune(..., ensemble=True)`."""
        return Model(self._folder / "ensemble")

    def __repr__(self) -> str:
        return self.summary.text or f"<etude.Search in {self.folder}>"
