"""Etude trains and tunes neural networks.

>>> run = etude.train(frame, target="price")
>>> run.predict(new_rows)
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._callbacks import Callback, Event
from ._commands import command, load, plan, train, tune
from ._dataset import Dataset
from ._errors import CancelledError, Error, FailedError, InvalidError
from ._library import version as _version
from ._model import Model
from ._results import Result
from ._runs import Run, Search
from ._study import Study
from ._trial import Pruned, Trial

if TYPE_CHECKING:
    from ._estimators import EtudeClassifier as EtudeClassifier
    from ._estimators import EtudeRegressor as EtudeRegressor

    __version__: str
else:

    def __getattr__(name: str) -> Any:
        """These need the library or scikit-learn, which load when first used."""
        if name == "__version__":
            return _version()
        if name in ("EtudeClassifier", "EtudeRegressor"):
            return getattr(importlib.import_module("._estimators", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Callback",
    "CancelledError",
    "Dataset",
    "Error",
    "Event",
    "FailedError",
    "InvalidError",
    "Model",
    "Pruned",
    "Result",
    "Run",
    "Search",
    "Study",
    "Trial",
    "command",
    "load",
    "plan",
    "train",
    "tune",
]

# Pickles then hold only public names.
for _class in (CancelledError, Error, FailedError, InvalidError, Model, Pruned, Result, Run, Search):
    _class.__module__ = __name__
