"""A trained algorithm selector: inference and storage."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Self

import numpy as np

from hybridopt._models.model_file import open_model, read_array, write_model
from hybridopt._models.tree_ensemble import Forest
from hybridopt._utils.typing import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Selector:
    """A model that scores algorithms from the named features of a problem.

    Create one with ``learn(table).selector()`` or `Selector.load`. In every `features` argument, an absent
    name or NaN is a missing value.
    """

    forest: Forest  # one output per algorithm
    low: FloatArray  # (p,) the minimum of each feature in the training data
    high: FloatArray  # (p,) the maximum
    may_be_missing: BoolArray  # (p,) whether the feature had missing values in the training data

    @property
    def algorithms(self) -> tuple[str, ...]:
        """The names of the algorithms, in the order of `scores`."""
        return self.forest.outputs

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the features that the selector reads."""
        return self.forest.features

    def scores(self, features: Mapping[str, float]) -> FloatArray:
        """Score each algorithm on one problem.

        Parameters
        ----------
        features : mapping of str to float
            The problem's feature values.

        Returns
        -------
        ndarray of shape (k,)
            Lower is better. After regression or pairwise regression, a score is the predicted cost minus the
            mean over all algorithms, in the units of the training costs. After classification, it is the
            negated probability that the algorithm is the best.
        """
        return self.forest.predict(self._build_row(features))

    def choose(self, features: Mapping[str, float]) -> str:
        """Return the name of the algorithm with the lowest score for `features`.

        Raises ValueError if `features` has only names that the selector does not read.
        """
        scores = self.scores(features)
        if len(features) and not any(name in features for name in self.features):
            raise ValueError(
                f"features has the names {reprlib.repr(list(features.keys()))}, but the selector reads "
                f"none of them. It reads {reprlib.repr(list(self.features))}."
            )
        return self.algorithms[np.argmin(scores)]

    def novelty(self, features: Mapping[str, float]) -> float:
        """Return the fraction of `features` that are outside their training range.

        A missing value counts as outside if the feature was never missing in the training data.
        """
        row = self._build_row(features)
        return float(np.mean((row < self.low) | (row > self.high) | (np.isnan(row) & ~self.may_be_missing)))

    def reasons(self, features: Mapping[str, float], algorithm: str, count: int = 3) -> list[str]:
        """Name the features that lower an algorithm's score most along the decision paths.

        Parameters
        ----------
        features : mapping of str to float
            The problem's feature values.
        algorithm : str
            One of `algorithms`.
        count : int, default 3
            The maximum number of names.

        Returns
        -------
        list of str
            Feature names, the largest contribution first.
        """
        if algorithm not in self.algorithms:
            raise ValueError(f"algorithm is {algorithm!r}, but must be one of {', '.join(self.algorithms)}")
        row = self._build_row(features)
        contributions = self.forest.compute_contributions(row)[:, self.algorithms.index(algorithm)]
        return [self.features[i] for i in np.argsort(contributions)[:count] if contributions[i] < 0]

    def _build_row(self, features: Mapping[str, float]) -> FloatArray:
        if not hasattr(features, "keys"):  # a pandas Series is no Mapping
            raise TypeError(f"features must map names to values, got {reprlib.repr(features)}")
        return self.forest.build_row(features)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the selector to `path`, as an archive of plain arrays."""
        ranges = {"low": self.low, "high": self.high, "may_be_missing": self.may_be_missing}
        write_model(path, "selector", self.forest.to_arrays() | ranges)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a file written by `save`. Raises ValueError if it is not a valid selector."""
        with open_model(path, "selector") as arrays:
            forest = Forest.from_arrays(arrays)
            feature_count = len(forest.features)
            return cls(
                forest,
                low=read_array(arrays, "low", np.float64, feature_count),
                high=read_array(arrays, "high", np.float64, feature_count),
                may_be_missing=read_array(arrays, "may_be_missing", np.bool_, feature_count),
            )
