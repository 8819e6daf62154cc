"""The policy around a fitted selector: its presolvers, and the score margin for leaving the single best.

Both are fitted to out-of-fold predictions on the training instances. A deviation from the single best solver
is accepted only if its mean gain exceeds the standard error of that gain.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.selectors.performance import FeaturePipeline, Performance

MAX_PRESOLVER_COUNT = 3
MAX_PRESOLVING_FRACTION = 1 / 8  # of the cutoff, for all presolvers together
PRESOLVER_FRACTIONS = 0.5 ** np.arange(4, 15)  # of the cutoff; a coarse grid cannot overfit one runtime

type Schedule = tuple[tuple[float, int], ...]  # (time limit, algorithm index), sorted by time limit


class Predictions(NamedTuple):
    """A selector's outputs on held-out instances. Each array has the shape (n, k)."""

    scores: FloatArray
    backups: FloatArray  # the time limits of the runs after the lowest-scoring algorithm
    fallback_backups: FloatArray  # those of the runs after the single best, which need no features


@dataclass(frozen=True, eq=False)
class Policy:
    """The sequence that runs on an instance: presolvers, feature steps, one algorithm, then its backups."""

    fallback: int  # the index of the single best solver on the training instances
    step_mask: BoolArray  # (s,) the feature steps to compute
    margin: float = np.inf  # another algorithm replaces the fallback if its score is lower by more than this
    presolvers: Schedule = ()

    def choose_algorithms(self, predictions: Predictions) -> tuple[IntArray, FloatArray]:
        """Return the index (n,) of the algorithm to start, and the time limits (n, k) of its backups."""
        best = predictions.scores.argmin(axis=1)
        advantages = _compute_advantages(predictions.scores, self.fallback)
        choices = np.where(advantages > self.margin, best, self.fallback)
        uses_features = (choices == best) & self.step_mask.any()
        return choices, np.where(uses_features[:, None], predictions.backups, predictions.fallback_backups)

    def simulate_choices(
        self, performance: Performance, pipeline: FeaturePipeline, choices: IntArray, backups: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the cost and the success probability (n,) of the whole sequence.

        A failed run consumes its whole time limit, and no run is resumed.
        """
        if not performance.is_runtime:
            return performance.evaluate_choices(choices)
        n = len(choices)
        expected_times, unsolved, elapsed = np.zeros(n), np.ones(n), np.zeros(n)

        def run_algorithms(algorithms: IntArray, time_limits: FloatArray) -> None:
            rows = np.flatnonzero((unsolved > 0) & (time_limits > 0))
            times, solved = performance.simulate_runs(
                rows, algorithms[rows], elapsed[rows], time_limits[rows]
            )
            expected_times[rows] += unsolved[rows] * times
            unsolved[rows] *= 1 - solved
            elapsed[rows] += time_limits[rows]

        for time_limit, algorithm in self.presolvers:
            run_algorithms(np.full(n, algorithm), np.full(n, time_limit))
        feature_times, is_presolved = pipeline.simulate_steps(self.step_mask)
        elapsed += feature_times
        is_finished = is_presolved & (elapsed <= performance.cutoff)
        expected_times[is_finished] += (unsolved * elapsed)[is_finished]
        unsolved[is_finished] = 0
        reserved = backups.sum(axis=1)
        run_algorithms(choices, np.where(reserved > 0, performance.cutoff - elapsed - reserved, np.inf))
        shortest_first = np.argsort(backups, axis=1, kind="stable").T
        for algorithms in shortest_first[backups.shape[1] - np.count_nonzero(backups, axis=1).max() :]:
            run_algorithms(algorithms, backups[np.arange(n), algorithms])
        return performance.compute_costs(expected_times, 1 - unsolved), 1 - unsolved


def fit_policy(
    performance: Performance,
    pipeline: FeaturePipeline,
    fallback: int,
    step_mask: BoolArray,
    predictions: Predictions,
    presolve: bool,
) -> Policy:
    """Fit the policy to the out-of-fold `predictions` of a selector that needs the steps in `step_mask`."""

    def compute_costs(policy: Policy) -> FloatArray:
        return policy.simulate_choices(performance, pipeline, *policy.choose_algorithms(predictions))[0]

    def add_presolvers(policy: Policy) -> Policy:
        """Greedily add short runs that solve easy instances before the features (Xu et al. 2008)."""
        portfolio = np.flatnonzero(np.isfinite(predictions.scores).all(axis=0)).tolist()
        time_limits = (PRESOLVER_FRACTIONS * performance.cutoff).tolist()
        for _ in range(MAX_PRESOLVER_COUNT):
            used_time = sum(time_limit for time_limit, _ in policy.presolvers)
            unused_algorithms = sorted(set(portfolio) - {algorithm for _, algorithm in policy.presolvers})
            candidates = [
                replace(policy, presolvers=tuple(sorted([*policy.presolvers, (time_limit, algorithm)])))
                for time_limit, algorithm in product(time_limits, unused_algorithms)
                if time_limit <= MAX_PRESOLVING_FRACTION * performance.cutoff - used_time
            ]
            costs, decisions = compute_costs(policy), policy.choose_algorithms(predictions)
            gains = [
                _compute_gain_lower_bound(
                    costs, candidate.simulate_choices(performance, pipeline, *decisions)[0]
                )
                for candidate in candidates
            ]
            if max(gains, default=0) <= 0:
                break
            policy = candidates[np.argmax(gains)]
        return policy

    static_policy = Policy(fallback, np.zeros_like(step_mask))  # computes no features
    static_costs = compute_costs(static_policy)
    deciles = np.quantile(_compute_advantages(predictions.scores, fallback), np.arange(1, 10) / 10)
    selector_policy = max(
        (Policy(fallback, step_mask, margin) for margin in np.unique([0, *deciles])),
        key=lambda policy: _compute_gain_lower_bound(static_costs, compute_costs(policy)),
    )
    if presolve:
        static_policy, selector_policy = add_presolvers(static_policy), add_presolvers(selector_policy)
    single_best_costs = performance.evaluate_choices(np.full(len(static_costs), fallback))[0]
    selector_costs = compute_costs(selector_policy)
    beats_single_best = _compute_gain_lower_bound(single_best_costs, selector_costs) > 0
    beats_static_policy = selector_costs.mean() < compute_costs(static_policy).mean()
    return selector_policy if beats_single_best and beats_static_policy else static_policy


def _compute_advantages(scores: FloatArray, fallback: int) -> FloatArray:
    """Return each row's score of `fallback` minus its lowest score."""
    return scores[:, fallback] - scores.min(axis=1)


def _compute_gain_lower_bound(old_costs: FloatArray, new_costs: FloatArray) -> float:
    """Return the mean gain minus its standard error.

    A gain on a single instance equals its standard error; the factor 1 + 1e-9 makes that case negative.
    """
    gains = old_costs - new_costs
    return float(gains.mean() - (1 + 1e-9) * gains.std(ddof=1) / np.sqrt(gains.size))
