"""Cross-validation of a selector and its policy on a scenario's recorded runs, with all costs included."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.selectors.backups import BackupScheduler
from hybridopt.selectors.fitting import FittedSelector
from hybridopt.selectors.learner import Learner
from hybridopt.selectors.performance import FeaturePipeline, Performance, as_table
from hybridopt.selectors.policy import Policy, Predictions, fit_policy
from hybridopt.selectors.scenario import DEFAULT_FOLD_COUNT, Scenario
from hybridopt.selectors.table import Table
from hybridopt.selectors.validation import ModelSummary, fit_inner_folds, learn, map_folds

POLICY_FOLD_COUNT = 5  # inner folds for the predictions that the policy is fitted to
PROXIMITY_BATCH_SIZE = 512  # rows of the proximity matrix that are in memory at once


@dataclass(frozen=True, eq=False)
class FoldSummary:
    """The model and the policy that were fitted on the training instances of one fold."""

    model: ModelSummary
    steps: list[str]  # empty if the policy does not use the selector
    presolvers: dict[str, float]  # time limits by algorithm


@dataclass(frozen=True, eq=False)
class SimulationResult:
    """A selector's results on held-out instances."""

    choices: IntArray  # (n,) algorithm indices
    backups: FloatArray  # (n, k) time limits
    values: FloatArray  # (n,) in the units of the metric
    solved: FloatArray  # (n,) success probabilities
    feature_names: tuple[str, ...]
    folds: list[FoldSummary]


@dataclass(frozen=True, eq=False)
class Simulation:
    """The configuration of one cross-validation on a scenario."""

    performance: Performance
    pipeline: FeaturePipeline
    learner: Learner
    use_presolvers: bool
    use_backups: bool

    def run_folds(self, scenario: Scenario, workers: int, progress: bool) -> SimulationResult:
        """Train and test on each of the scenario's folds, or on random folds if it has none."""
        table = as_table(scenario, self.performance, self.pipeline)
        labels = scenario.folds
        if labels is None:
            labels = table.assign_folds(DEFAULT_FOLD_COUNT, self.learner.seed)
        if len(table) - np.unique(labels, return_counts=True)[1].max() < POLICY_FOLD_COUNT:
            raise ValueError(
                f"a selector needs at least {POLICY_FOLD_COUNT} training instances in every fold"
            )
        choices, backups = np.empty(len(table), np.int64), np.empty(table.costs.shape)
        costs, solved, folds = np.empty(len(table)), np.empty(len(table)), []
        results = map_folds(partial(self._fit_fold, table), labels, workers, progress)
        for is_test, (policy, predictions, model) in results:
            choices[is_test], backups[is_test] = policy.choose_algorithms(predictions)
            costs[is_test], solved[is_test] = policy.simulate_choices(
                self.performance.select_rows(is_test),
                self.pipeline.select_rows(is_test),
                choices[is_test],
                backups[is_test],
            )
            steps = [self.pipeline.step_names[i] for i in np.flatnonzero(policy.step_mask)]
            presolvers = {table.algorithms[j]: time_limit for time_limit, j in policy.presolvers}
            folds.append(FoldSummary(model, steps, presolvers))
        values = self.performance.sign * costs
        return SimulationResult(choices, backups, values, solved, table.feature_names, folds)

    def _fit_fold(self, table: Table, is_test: BoolArray) -> tuple[Policy, Predictions, ModelSummary]:
        """Fit on the training instances, and predict for the test instances from their features only."""
        training_table, performance = table.select_rows(~is_test), self.performance.select_rows(~is_test)
        fitted = learn(training_table, self.learner)
        portfolio = fitted.algorithm_indices
        fallback = int(portfolio[training_table.costs[:, portfolio].mean(axis=0).argmin()])
        inner_learner = replace(fitted.learner, inner_folds=POLICY_FOLD_COUNT)
        inner_learner = inner_learner.limit_trees(max(1, self.learner.trees // 4))
        out_of_fold = np.empty((len(Predictions._fields), *training_table.costs.shape))
        for rows, inner in fit_inner_folds(training_table, inner_learner, fitted.feature_indices, portfolio):
            out_of_fold[:, rows] = self._compute_predictions(
                inner, performance.select_rows(~rows), fallback, training_table.features[rows]
            )
        step_mask = self.pipeline.required_steps[fitted.feature_indices].sum(axis=0) > 0
        pipeline = self.pipeline.select_rows(~is_test)
        return (
            fit_policy(
                performance, pipeline, fallback, step_mask, Predictions(*out_of_fold), self.use_presolvers
            ),
            self._compute_predictions(fitted, performance, fallback, table.features[is_test]),
            ModelSummary.from_fitted(fitted),
        )

    def _compute_predictions(
        self, fitted: FittedSelector, training_performance: Performance, fallback: int, features: FloatArray
    ) -> Predictions:
        scores = fitted.predict_scores(features)
        backups, fallback_backups = np.zeros((2, *scores.shape))
        if self.use_backups:
            scheduler = BackupScheduler(training_performance, fitted.algorithm_indices)
            fallback_backups[:] = scheduler.compute_time_limits(np.array([fallback]))
            for rows in np.array_split(np.arange(len(scores)), -(-len(scores) // PROXIMITY_BATCH_SIZE)):
                proximities = fitted.compute_proximities(features[rows])
                backups[rows] = scheduler.compute_time_limits(scores[rows].argmin(axis=1), proximities)
        return Predictions(scores, backups, fallback_backups)
