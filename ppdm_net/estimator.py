"""A trained model as a scikit-learn classifier. That is an optional dependency, so import this module lazily."""

import copy
import re
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from ppdm_net.arrays import FloatArray
from ppdm_net.config.schema import FileFormat
from ppdm_net.data.normalization import localize_spellings
from ppdm_net.data.sources.dataframe import to_polars
from ppdm_net.tasks.model import Model, Predictions
from ppdm_net.tasks.prediction import read_model_input

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def _convert_classes(names: list[str]) -> NDArray[Any]:
    """Return integers or booleans where pandas would read the names as those."""
    if all(map(_INTEGER.fullmatch, names)):
        return np.array(list(map(int, names)))
    if sorted(name.lower() for name in names) == ["false", "true"]:
        return np.array([name.lower() == "true" for name in names])
    return np.array(names, object)


class FrozenClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`fit` learns nothing. A frame's columns are matched by name, and an array's are `feature_names_in_`."""

    def __init__(self, model: Model) -> None:
        model.check_is_classifier()
        self.model = model
        self.feature_names_in_ = np.array([field.name for field in model.fields], object)
        self.n_features_in_ = len(model.fields)
        self._set_classes(_convert_classes(model.classes))

    def _set_classes(self, labels: NDArray[Any]) -> None:
        self._labels = labels  # In the model's order. scikit-learn expects `classes_` to be sorted.
        self._class_order = np.argsort(labels)
        self.classes_ = labels[self._class_order]

    def __repr__(self) -> str:
        return f"FrozenClassifier({self.model.task_name})"

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Adopt the spelling of the classes in `y`, if that is text."""
        spellings = [] if y is None else list(set(np.ravel(y).tolist()))
        if spellings and all(isinstance(spelling, str) for spelling in spellings):
            self._set_classes(np.array(localize_spellings(self.model.classes, spellings), object))
        return self

    def _score_rows(self, rows: Any) -> Predictions:
        if not hasattr(rows, "columns"):
            array = np.asarray(rows, object if isinstance(rows, list) else None)
            if array.shape[1:] != (self.n_features_in_,):
                raise ValueError(
                    f"X has the shape {array.shape}, but needs the columns {self.feature_names_in_.tolist()}."
                )
            cells = (
                [None if cell is None else str(cell) for cell in column] if array.dtype == object else column
                for column in array.T
            )
            rows = pl.DataFrame(dict(zip(self.feature_names_in_, cells, strict=True)))
        return self.model.score_rows(read_model_input(self.model, to_polars(rows), FileFormat()))

    def predict(self, X: Any) -> NDArray[Any]:
        labels: NDArray[Any] = self._labels[self._score_rows(X).labels]
        return labels

    def predict_proba(self, X: Any) -> FloatArray:
        probabilities = self._score_rows(X).probabilities
        assert probabilities is not None
        return probabilities[self._class_order].T
