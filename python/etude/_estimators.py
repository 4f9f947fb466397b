"""Estimators for scikit-learn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._callbacks import Callback, Listener
from ._commands import Config, train
from ._tables import columns_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "Etude's estimators need scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error


def _unused(name: str, columns: Mapping[str, Any]) -> str:
    while name.lower() in map(str.lower, columns):
        name += "_"
    return name


def _is_numeric(column: Any) -> bool:
    """Inference would take some such columns for categories, and leave out those that count the rows."""
    kind = getattr(column, "dtype", None)
    if hasattr(kind, "is_numeric"):  # Polars
        return bool(column.dtype.is_numeric())
    return getattr(kind, "kind", "O") in "iuf" and column.ndim == 1


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        config: Config = None,
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        validation_fraction: float | None = 0.1,
        set: Mapping[str, Any] | None = None,
        callbacks: Sequence[Callback | Listener] = (),
        time_limit: float | None = None,
        threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.config = config
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.set = set
        self.callbacks = callbacks
        self.time_limit = time_limit
        self.threads = threads
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _inputs(self, X: Any, reset: bool) -> dict[str, Any]:
        """Columns count by position, as everywhere in scikit-learn, and keep the names that fit saw. A
        frame whose columns are only numbered is a matrix."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(
                self, X, reset=reset, dtype=None, accept_sparse="csr", allow_nd=True, ensure_all_finite=False
            )
        columns = columns_of(X.toarray() if hasattr(X, "toarray") else X)
        if reset:
            unnamed = hasattr(X, "columns") and not hasattr(self, "feature_names_in_")
            self._names = [f"column_{i + 1}" for i in range(len(columns))] if unnamed else list(columns)
        return dict(zip(self._names, columns.values(), strict=True))

    def _settings(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        settings = {f"trainer.{key}": getattr(self, key) for key in ("epochs", "batch_size", "learning_rate")}
        if (share := self.validation_fraction) is not None:
            settings["preprocessing.split.probabilities"] = [1 - share, share, 0]
        infers = self.config is None or (
            isinstance(self.config, Mapping) and "input_features" not in self.config
        )
        if infers and (
            numbers := [name for name, values in inputs.items() if name.strip() and _is_numeric(values)]
        ):
            settings["input_features"] = [{"name": name, "type": "number"} for name in numbers]
        return {path: value for path, value in settings.items() if value is not None}

    def _fit(self, X: Any, targets: Mapping[str, Any], kind: str, sample_weight: Any) -> None:
        columns = self._inputs(X, reset=True)
        check_consistent_length(X, sample_weight, *targets.values())
        settings = self._settings(columns)
        self._targets = []
        for wanted, values in targets.items():
            name = _unused(wanted, columns)
            columns[name], settings[f"{name}.type"] = values, kind
            self._targets.append(name)
        if sample_weight is not None:
            name = settings["preprocessing.sample_weight_column"] = _unused("sample_weight", columns)
            columns[name] = column_or_1d(sample_weight, dtype=float)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        self.run_ = train(
            columns,
            self._targets,
            self.config,
            set=settings | dict(self.set or {}),
            callbacks=self.callbacks,
            time_limit=self.time_limit,
            threads=self.threads,
            seed=seed,
            quiet=not self.verbose,
        )

    def _predictions(self, X: Any) -> Any:
        check_is_fitted(self, "run_")
        return self.run_.predict(self._inputs(X, reset=False))


def _check_given(y: Any) -> None:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")


class EtudeClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier over numbers, categories and texts, with missing values. In a config its output is `y`.

    `validation_fraction` of the rows choose the best epoch; None leaves the split to the config. `set` maps
    config paths to values. Whatever is None has the library's default. `run_` is the fitted etude.Run.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "EtudeClassifier":
        _check_given(y)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class")
        self._fit(X, {"y": numbers}, "binary" if len(self.classes_) == 2 else "category", sample_weight)
        return self

    def predict_proba(self, X: Any) -> Any:
        """A class that no training row has gets 0."""
        predictions = self._predictions(X)
        probabilities = np.zeros((len(predictions[f"{self._targets[0]}_predictions"]), len(self.classes_)))
        for number in range(len(self.classes_)):
            probabilities[:, number] = predictions.get(f"{self._targets[0]}_probabilities_{number}", 0)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class EtudeRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor with EtudeClassifier's parameters. In a config its output is `y`, or `y_0`, `y_1`, ..."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "EtudeRegressor":
        _check_given(y)
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        self._is_flat = y.ndim == 1
        columns = y.reshape(len(y), -1).T
        names = [f"y_{index}" for index in range(len(columns))] if len(columns) > 1 else ["y"]
        self._fit(X, dict(zip(names, columns, strict=True)), "number", sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        predictions = self._predictions(X)
        values = np.column_stack([predictions[f"{name}_predictions"] for name in self._targets])
        return values[:, 0] if self._is_flat else values


EtudeClassifier.__module__ = EtudeRegressor.__module__ = "etude"  # so that pickles hold only public names
