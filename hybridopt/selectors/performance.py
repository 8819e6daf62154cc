"""Aggregation of a scenario's runs to one cost per instance and algorithm, and its feature costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.selectors.scenario import Scenario, resolve_steps
from hybridopt.selectors.table import Table

METRICS = ("par10", "relative-ert")
AGGREGATIONS = ("median", "mean")
PENALTY_FACTOR = 10  # of the cutoff in PAR10, and of the largest finite ratio in relative ERT


@dataclass(frozen=True, eq=False)
class Performance:
    """The distribution of outcomes of each algorithm on each instance. Costs are always minimized."""

    metric: str  # "PAR10", "relative ERT" or the name of a solution quality
    sign: int  # -1 for a maximized quality: the factor from costs to the scenario's units
    success_probabilities: FloatArray  # (n, k, r) of each recorded outcome; 0 for an unsuccessful one
    outcomes: FloatArray  # (n, k, r) runtimes, or for a solution quality the cost, with r = 1
    is_runtime: bool = False
    cutoff: float = np.inf
    penalty: float = np.inf  # the cost of an unsolved instance
    reference_times: FloatArray | None = None  # (n,) the denominators of a relative metric

    @classmethod
    def from_scenario(
        cls, scenario: Scenario, metric: str | None = None, repetitions: str | None = None
    ) -> Self:
        """Aggregate the runs of `scenario`. See `evaluate` for `metric` and `repetitions`."""
        for name, value, allowed in ("metric", metric, METRICS), ("repetitions", repetitions, AGGREGATIONS):
            if value not in (None, *allowed):
                raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(allowed)}")
        was_run, is_ok = scenario.status != "", scenario.status == "ok"
        if scenario.is_runtime and scenario.cutoff:  # some scenarios record the penalty with the status ok
            is_ok &= scenario.values < PENALTY_FACTOR * scenario.cutoff
        probabilities = is_ok / was_run.sum(axis=2, keepdims=True)
        if not scenario.is_runtime:
            if metric:
                raise ValueError(f"{metric} needs runtimes, but {scenario.measure} is a solution quality")
            sign = -1 if scenario.maximize else 1
            costs = sign * scenario.values
            worst_costs = np.nanmax(costs, axis=(1, 2), keepdims=True)
            costs = np.where(was_run & np.isnan(costs), worst_costs, costs)
            costs = (np.nanmedian if repetitions == "median" else np.nanmean)(costs, axis=2, keepdims=True)
            return cls(scenario.measure, sign, probabilities.sum(axis=2, keepdims=True), costs)
        cutoff = scenario.cutoff
        if cutoff is None:
            raise ValueError("a runtime scenario needs a cutoff")
        if metric == "relative-ert":
            # The runtime of a failed run may be missing, or a penalty.
            times = np.where(is_ok, scenario.values, np.fmin(scenario.values, cutoff) * was_run)
            is_solved = is_ok.any(axis=2, keepdims=True)
            ert = times.sum(axis=2, keepdims=True) / np.maximum(is_ok.sum(axis=2, keepdims=True), 1)
            best_ert = np.where(is_solved, ert, np.inf).min(axis=(1, 2))
            if not (best_ert > 0).all() or not is_solved.any():
                raise ValueError("relative ERT needs positive runtimes and at least one successful run")
            penalty = PENALTY_FACTOR * np.max(ert * is_solved / best_ert[:, None, None])
            return cls("relative ERT", 1, is_solved * 1.0, ert * is_solved, True, np.inf, penalty, best_ert)
        times = np.where(is_ok, scenario.values, np.where(was_run, np.inf, np.nan))
        if repetitions != "mean":  # failures are inf, so the median is finite if most runs succeed
            times = np.nanmedian(times, axis=2, keepdims=True)
            probabilities = np.isfinite(times) * 1.0
        times = np.where(probabilities > 0, times, 0)
        return cls("PAR10", 1, probabilities, times, True, cutoff, PENALTY_FACTOR * cutoff)

    def select_rows(self, rows: BoolArray) -> Self:
        """Return the performance on a subset of the instances."""
        return replace(
            self,
            success_probabilities=self.success_probabilities[rows],
            outcomes=self.outcomes[rows],
            reference_times=None if self.reference_times is None else self.reference_times[rows],
        )

    def evaluate_algorithms(self) -> tuple[FloatArray, FloatArray]:
        """Return the cost and the success probability (n, k) of each algorithm as the only one."""
        n, k, _ = self.outcomes.shape
        costs, solved = zip(*(self.evaluate_choices(np.full(n, j)) for j in range(k)), strict=True)
        return np.column_stack(costs), np.column_stack(solved)

    def compute_misclassification_penalties(self, costs: FloatArray, solved: FloatArray) -> FloatArray:
        """Return each cost (n, k) minus the best of its row. As in ASlib, a timeout counts as one cutoff."""
        if np.isfinite(self.cutoff):
            costs = costs - (1 - solved) * (self.penalty - self.cutoff)
        return costs - costs.min(axis=1, keepdims=True)

    def evaluate_choices(self, choices: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the cost and the success probability (n,) of running only `choices` (n,)."""
        n = len(choices)
        rows = np.arange(n)
        if not self.is_runtime:
            return self.outcomes[rows, choices, 0], self.success_probabilities[rows, choices, 0]
        times, solved = self.simulate_runs(rows, choices, np.zeros(n), np.full(n, np.inf))
        return self.compute_costs(times, solved), solved

    def simulate_runs(
        self, rows: IntArray, algorithms: IntArray, start_times: FloatArray, time_limits: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Run one algorithm on each of `rows`, from its start time and for at most its time limit.

        Returns the probability-weighted sum of the finish times, and the probability of finishing.
        """
        probabilities, runtimes = (
            self.success_probabilities[rows, algorithms],
            self.outcomes[rows, algorithms],
        )
        finish_times = start_times[:, None] + runtimes
        # The status takes precedence: a successful run may be recorded slightly above the cutoff.
        is_in_time = (runtimes <= time_limits[:, None]) & (finish_times <= np.maximum(self.cutoff, runtimes))
        probabilities = probabilities * is_in_time
        return np.sum(probabilities * finish_times, axis=1), probabilities.sum(axis=1)

    def compute_costs(self, times: FloatArray, solved: FloatArray) -> FloatArray:
        """Convert the results of `simulate_runs` on all instances to the metric."""
        reference_times = 1.0 if self.reference_times is None else self.reference_times
        return times / reference_times + (1 - solved) * self.penalty


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """The s feature steps in use, in execution order, and the p features that they provide."""

    step_names: list[str]
    feature_indices: IntArray  # (p,) into the scenario's features
    required_steps: BoolArray  # (p, s)
    costs: FloatArray  # (n, s)
    is_presolved: BoolArray  # (n, s) whether the step solves the instance

    @classmethod
    def from_scenario(cls, scenario: Scenario, requested_steps: Sequence[str] | None = None) -> Self:
        """Resolve `requested_steps`, or the scenario's default steps, and impute their missing costs."""
        if scenario.features is None:
            raise ValueError(
                f"{scenario.name} has no feature_values.arff, or no feature step in description.txt, so no "
                "selector can be trained. Use --baselines to compute only the baselines."
            )
        names = resolve_steps(scenario.steps, requested_steps or scenario.default_steps)
        step_indices = [list(scenario.steps).index(name) for name in names]
        shape = len(scenario.instances), len(names)
        status = (
            np.full(shape, "ok") if scenario.step_status is None else scenario.step_status[:, step_indices]
        )
        costs = np.zeros(shape)
        if scenario.is_runtime and scenario.step_costs is not None:
            costs = scenario.step_costs[:, step_indices]
            # A missing cost is the step's mean, its maximum after a timeout, and 0 if the step did not run.
            mean_costs = np.nansum(costs, axis=0) / np.maximum(np.isfinite(costs).sum(axis=0), 1)
            imputed_costs = np.where(status == "timeout", np.fmax.reduce(costs, initial=0), mean_costs)
            costs = np.where(np.isnan(costs), imputed_costs * (status != "unknown"), costs)
        dependencies = np.array([np.isin(names, resolve_steps(scenario.steps, [name])) for name in names])
        cheapest_step: dict[str, int] = {}  # by feature name, counting the step's dependencies
        for i in np.argsort(dependencies @ costs.mean(axis=0), kind="stable"):
            cheapest_step = dict.fromkeys(scenario.steps[names[i]].provides, i) | cheapest_step
        feature_indices = np.flatnonzero([name in cheapest_step for name in scenario.feature_names])
        if not feature_indices.size:
            raise ValueError(f"the feature steps {', '.join(names)} provide no feature")
        required_steps = dependencies[[cheapest_step[scenario.feature_names[i]] for i in feature_indices]]
        return cls(
            names, feature_indices, required_steps, costs, (status == "presolved") & scenario.is_runtime
        )

    def select_rows(self, rows: BoolArray) -> Self:
        """Return the pipeline on a subset of the instances."""
        return replace(self, costs=self.costs[rows], is_presolved=self.is_presolved[rows])

    def simulate_steps(self, step_mask: BoolArray) -> tuple[FloatArray, BoolArray]:
        """Return the time (n,) of these steps until one solves the instance, and whether one does."""
        is_presolved = self.is_presolved[:, step_mask]
        is_executed: BoolArray = np.cumsum(is_presolved, axis=1) - is_presolved == 0
        return np.sum(self.costs[:, step_mask] * is_executed, axis=1), is_presolved.sum(axis=1) > 0


def as_table(
    scenario: Scenario, performance: Performance | None = None, pipeline: FeaturePipeline | None = None
) -> Table:
    """Convert a scenario to training data.

    Parameters
    ----------
    scenario : Scenario
        Must have feature values.
    performance : Performance, optional
        By default PAR10, or the solution quality, negated if it is maximized.
    pipeline : FeaturePipeline, optional
        By default the scenario's default feature steps.

    Returns
    -------
    Table
        A row per instance, with the costs of the feature steps.
    """
    performance = performance or Performance.from_scenario(scenario)
    pipeline = pipeline or FeaturePipeline.from_scenario(scenario)
    assert scenario.features is not None  # checked by FeaturePipeline.from_scenario
    reference_times = performance.reference_times
    return Table(
        scenario.features[:, pipeline.feature_indices],
        performance.evaluate_algorithms()[0],
        [scenario.feature_names[i] for i in pipeline.feature_indices],
        scenario.algorithms,
        step_costs=pipeline.costs if reference_times is None else pipeline.costs / reference_times[:, None],
        required_steps=pipeline.required_steps,
    )
