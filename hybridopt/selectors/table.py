"""The training data of a selector: the features of some problems and each algorithm's cost on them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray

ADDITIVE_FIT_ITERATIONS = 20


class Table:
    """The features of n problems and the costs of k algorithms on them.

    Parameters
    ----------
    features : array_like of shape (n, p)
        NaN marks a missing value.
    costs : array_like of shape (n, k)
        Lower is better. NaN marks a missing run; a failed run needs a finite penalty.
    feature_names, algorithms : sequence of str, optional
        The column names. By default those of a DataFrame, or numbered names.
    groups : array_like of shape (n,), optional
        Rows with the same label are always in the same fold.
    step_costs : array_like of shape (n, s), optional
        The cost of each of s feature steps, in the units of `costs`.
    required_steps : array_like of bool, shape (p, s), optional
        The steps that each feature requires. Given together with `step_costs`.
    """

    def __init__(
        self,
        features: ArrayLike,
        costs: ArrayLike,
        feature_names: Sequence[str] | None = None,
        algorithms: Sequence[str] | None = None,
        groups: ArrayLike | None = None,
        *,
        step_costs: ArrayLike | None = None,
        required_steps: ArrayLike | None = None,
    ) -> None:
        self.features, self.feature_names = _parse_named_columns(features, feature_names, "feature")
        self.costs, self.algorithms = _parse_named_columns(costs, algorithms, "algorithm")
        n, p = self.features.shape
        self.groups = np.arange(n) if groups is None else np.asarray(groups)
        self.step_costs: FloatArray = np.asarray(
            np.zeros((n, 0)) if step_costs is None else step_costs, float
        )
        self.required_steps: BoolArray = np.asarray(
            np.zeros((p, 0)) if required_steps is None else required_steps, bool
        )
        step_count = self.required_steps.shape[-1]
        for name, actual, expected in (
            ("costs", self.costs.shape, (n, len(self.algorithms))),
            ("groups", self.groups.shape, (n,)),
            ("step_costs", self.step_costs.shape, (n, step_count)),
            ("required_steps", self.required_steps.shape, (p, step_count)),
        ):
            if actual != expected:
                raise ValueError(f"{name} has shape {actual}, but {n} rows of {p} features need {expected}")
        if np.isinf(self.costs).any():
            raise ValueError("costs contains an infinite value. Give a failed run a finite penalty.")
        if (empty_rows := np.flatnonzero(np.isnan(self.costs).all(axis=1))).size:
            raise ValueError(f"row {empty_rows[0]} has no cost for any algorithm")

    def __len__(self) -> int:
        return len(self.costs)

    def select_rows(self, rows: BoolArray | IntArray) -> Table:
        """Return the table of `rows`, a mask or an array of indices."""
        return Table(
            self.features[rows],
            self.costs[rows],
            self.feature_names,
            self.algorithms,
            self.groups[rows],
            step_costs=self.step_costs[rows],
            required_steps=self.required_steps,
        )

    def assign_folds(self, fold_count: int, seed: int = 0) -> IntArray:
        """Return a fold index (n,) per row. No group is split, so there is at most one fold per group."""
        _, group_indices, group_sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        group_count = group_sizes.size
        if min(fold_count, group_count) < 2:
            raise ValueError(
                f"validation needs at least 2 folds and 2 groups, but got {fold_count} and {group_count}"
            )
        shuffled = np.random.default_rng(seed).permutation(group_count)
        group_folds, fold_sizes = (
            np.empty(group_count, dtype=np.int64),
            np.zeros(min(fold_count, group_count)),
        )
        for group in shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]:
            group_folds[group] = np.argmin(fold_sizes)
            fold_sizes[group_folds[group]] += group_sizes[group]
        return group_folds[group_indices]

    def choose_algorithms(self, scores: FloatArray) -> IntArray:
        """Return each row's lowest-scoring algorithm among those with a cost. `scores` is (n, k) or (k,)."""
        return np.argmin(np.where(np.isnan(self.costs), np.inf, np.minimum(scores, np.finfo(float).max)), 1)

    def get_costs(self, choices: IntArray) -> FloatArray:
        """Return the cost (n,) of the algorithm index that `choices` gives for each row."""
        return self.costs[np.arange(len(self)), choices]

    def compute_feature_costs(self, feature_indices: IntArray) -> FloatArray:
        """Return the total cost (n,) of the steps that these features require."""
        return self.step_costs[:, self.required_steps[feature_indices].any(axis=0)].sum(axis=1)


def compute_relative_costs(costs: FloatArray) -> FloatArray:
    """Subtract each row's effect from `costs` (n, k). NaN is preserved.

    With missing runs, a row's mean depends on which algorithms ran, so additive row and column effects are
    fitted alternately.
    """
    is_present = ~np.isnan(costs)
    column_effects = np.zeros(costs.shape[1])
    for _ in range(1 if is_present.all() else ADDITIVE_FIT_ITERATIONS):
        relative_costs = costs - np.nanmean(costs - column_effects, axis=1, keepdims=True)
        column_effects = np.nansum(relative_costs, axis=0) / np.maximum(is_present.sum(axis=0), 1)
    return relative_costs


def compute_mean_scores(costs: FloatArray) -> FloatArray:
    """Return each algorithm's mean relative cost (k,), or inf if it has no run. The single best is lowest."""
    run_counts = np.sum(~np.isnan(costs), axis=0)
    sums = np.nansum(compute_relative_costs(costs), axis=0)
    return np.where(run_counts > 0, sums / np.maximum(run_counts, 1), np.inf)


def compute_gap_closed(sbs: float, vbs: float, selector: float) -> float:
    """Return 0 at the single best solver `sbs`, 1 at the virtual best `vbs`, and NaN if these are equal."""
    return (sbs - selector) / (sbs - vbs) if sbs != vbs else np.nan


def _parse_named_columns(
    values: ArrayLike, names: Sequence[str] | None, kind: str
) -> tuple[FloatArray, tuple[str, ...]]:
    array = np.asarray(values, dtype=float)
    if array.ndim != 2 or not array.size:
        raise ValueError(f"expected a row per problem and a column per {kind}, but got shape {array.shape}")
    if names is None:
        names = getattr(values, "columns", [f"{kind}{i}" for i in range(array.shape[1])])
    if not len(names) == len(set(names)) == array.shape[1]:
        raise ValueError(f"expected {array.shape[1]} distinct {kind} names, but got {list(names)}")
    return array, tuple(map(str, names))
