"""Training a selector on a table, and cross-validation of the whole training procedure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from tqdm import tqdm

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.selectors.fitting import FittedSelector, fit_selector
from hybridopt.selectors.learner import Learner
from hybridopt.selectors.subsets import select_features, select_portfolio
from hybridopt.selectors.table import Table, compute_gap_closed, compute_mean_scores
from hybridopt.selectors.tuning import tune_hyperparameters

INNER_TREE_COUNT = 15  # of the forests that compare feature subsets or hyperparameters
SCREENING_TREE_COUNT = 50  # of the forest whose importances give the shortlist of features


def learn(table: Table, learner: Learner | None = None) -> FittedSelector:
    """Train a selector on all rows of a table.

    Parameters
    ----------
    table : Table
    learner : Learner, optional
        By default ``Learner()``. Portfolio reduction, feature selection and tuning run in this order, if set.

    Returns
    -------
    FittedSelector
        Its `selector` method returns the `Selector` to save and apply.
    """
    learner = learner or Learner()
    feature_indices, algorithm_indices = np.arange(len(table.feature_names)), np.arange(len(table.algorithms))
    if learner.portfolio:
        algorithm_indices = select_portfolio(table.costs, learner.portfolio)

    def compute_inner_loss(candidate: Learner, candidate_features: IntArray) -> float:
        scores = np.empty(table.costs.shape)
        candidate = candidate.limit_trees(INNER_TREE_COUNT)
        for is_test, fitted in fit_inner_folds(table, candidate, candidate_features, algorithm_indices):
            scores[is_test] = fitted.predict_scores(table.features[is_test])
        costs = table.get_costs(table.choose_algorithms(scores))
        return float(np.mean(costs + table.compute_feature_costs(candidate_features)))

    if learner.feature_selection:
        screening = Learner(transform=learner.transform, trees=SCREENING_TREE_COUNT, seed=learner.seed)
        importance = fit_selector(table, screening, feature_indices, algorithm_indices).compute_importance()
        shortlist = np.argsort(-importance)[: learner.shortlist]
        feature_indices = select_features(
            learner.feature_selection, shortlist, partial(compute_inner_loss, learner), learner.seed
        )
    if learner.tuning:
        learner = tune_hyperparameters(
            learner, partial(compute_inner_loss, candidate_features=feature_indices)
        )
    return fit_selector(table, learner, feature_indices, algorithm_indices)


def fit_inner_folds(
    table: Table, learner: Learner, feature_indices: IntArray, algorithm_indices: IntArray
) -> Iterator[tuple[BoolArray, FittedSelector]]:
    """Yield the test mask of each inner fold, with the selector fitted on the other rows."""
    folds = table.assign_folds(learner.inner_folds, learner.seed)
    for fold in np.unique(folds):
        is_test = folds == fold
        yield is_test, fit_selector(table.select_rows(~is_test), learner, feature_indices, algorithm_indices)


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """The features, algorithms and hyperparameters that were selected on one training set."""

    features: tuple[str, ...]
    algorithms: tuple[str, ...]
    params: dict[str, object]
    importance: FloatArray  # (p,) over all features of the table

    @classmethod
    def from_fitted(cls, fitted: FittedSelector) -> Self:
        features = tuple(fitted.table.feature_names[i] for i in fitted.feature_indices)
        algorithms = tuple(fitted.table.algorithms[i] for i in fitted.algorithm_indices)
        return cls(features, algorithms, dict(fitted.learner.params), fitted.compute_importance())


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """Held-out results per row. The single best is chosen on all rows and has no feature costs."""

    folds: IntArray  # (n,)
    scores: FloatArray  # (n, k)
    choices: IntArray  # (n,) algorithm indices
    costs: FloatArray  # (n,) of the choices, including feature costs
    single_best: str
    single_best_costs: FloatArray  # (n,) where its run is missing, the cost of the next best with a run
    virtual_best_costs: FloatArray  # (n,)
    models: list[ModelSummary]  # one per fold

    @property
    def selector(self) -> float:
        """The mean cost of the selector."""
        return float(self.costs.mean())

    @property
    def sbs(self) -> float:
        """The mean cost of the single best solver."""
        return float(self.single_best_costs.mean())

    @property
    def vbs(self) -> float:
        """The mean cost of the virtual best solver."""
        return float(self.virtual_best_costs.mean())

    @property
    def gap_closed(self) -> float:
        """0 at `sbs` and 1 at `vbs`."""
        return compute_gap_closed(self.sbs, self.vbs, self.selector)

    def __repr__(self) -> str:
        return (
            f"selector {self.selector:.6g}, single best ({self.single_best}) {self.sbs:.6g}, "
            f"virtual best {self.vbs:.6g}: {self.gap_closed:.1%} of the gap closed"
        )


def cross_validate(
    table: Table,
    learner: Learner | None = None,
    folds: int | ArrayLike = 10,
    *,
    workers: int = 1,
    progress: bool = False,
) -> CrossValidationResult:
    """Run `learn` once per fold, and evaluate each selector on its held-out rows.

    Parameters
    ----------
    table : Table
    learner : Learner, optional
        By default ``Learner()``.
    folds : int or array_like of shape (n,), default 10
        The number of folds, which respect `table.groups`, or a fold label per row.
    workers : int, default 1
        The number of processes, or -1 for one per core.
    progress : bool, default False
        Whether to show a progress bar on a terminal.

    Returns
    -------
    CrossValidationResult
    """
    learner = learner or Learner()
    if isinstance(folds, int | np.integer):
        labels = table.assign_folds(int(folds), learner.seed)
    else:
        labels = np.asarray(folds)
    if labels.shape != (len(table),) or np.unique(labels).size < 2:
        raise ValueError(f"folds must give each of the {len(table)} rows one of at least two labels")

    def evaluate_fold(is_test: BoolArray) -> tuple[FloatArray, FloatArray, ModelSummary]:
        fitted = learn(table.select_rows(~is_test), learner)
        return (
            fitted.predict_scores(table.features[is_test]),
            table.compute_feature_costs(fitted.feature_indices)[is_test],
            ModelSummary.from_fitted(fitted),
        )

    scores, feature_costs, models = np.empty(table.costs.shape), np.empty(len(table)), []
    for is_test, result in map_folds(evaluate_fold, labels, workers, progress):
        scores[is_test], feature_costs[is_test], model = result
        models.append(model)
    choices, mean_scores = table.choose_algorithms(scores), compute_mean_scores(table.costs)
    return CrossValidationResult(
        folds=labels,
        scores=scores,
        choices=choices,
        costs=table.get_costs(choices) + feature_costs,
        single_best=table.algorithms[np.argmin(mean_scores)],
        single_best_costs=table.get_costs(table.choose_algorithms(mean_scores)),
        virtual_best_costs=np.nanmin(table.costs, axis=1),
        models=models,
    )


def map_folds[Result](
    function: Callable[[BoolArray], Result], folds: IntArray, workers: int, progress: bool
) -> Iterator[tuple[BoolArray, Result]]:
    """Call `function` with the test mask of each fold, and yield each mask with its result."""
    if workers == 0:
        raise ValueError("workers is 0, but must be at least 1, or -1 for one per core")
    masks = [folds == fold for fold in np.unique(folds)]
    results = Parallel(workers, return_as="generator")(delayed(function)(mask) for mask in masks)
    progress_bar = tqdm(
        results, total=len(masks), unit="fold", leave=False, disable=None if progress else True
    )
    return zip(masks, progress_bar, strict=True)
