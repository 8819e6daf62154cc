"""One run of CMA-ES with a surrogate, which can be paused between generations."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.cma_distribution import CmaDistribution
from hybridopt.numerics.quadratic_model import MAX_FULL_MODEL_DIMENSION
from hybridopt.numerics.tolerances import compute_value_tolerance
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.surrogate import Surrogate


@dataclass(frozen=True)
class CmaRunConstants:
    """Empirical values. Termination follows TolFun and Stagnation (Hansen 2016), on shorter windows."""

    recent_point_count: int = 1000  # candidates for the surrogate's initial data
    # A run without a budget tends to have a cheap f, beside which a large model is slow.
    max_full_model_dimension_without_budget: int = 12
    hessian_adaptation_rate: float = 5.0  # per evaluation, over (d + 1) (d + 2)
    min_standard_deviation: float = 1e-14
    converged_standard_deviation: float = 1e-7
    max_standard_deviation: float = 1e3
    gap_reduction_factor: float = 0.3  # a gap to the best value that shrinks by it counts as progress
    min_progress_ratio: float = 0.05  # of the range of recent values to the gap to the run's best value


CONSTANTS = CmaRunConstants()


class CmaRun:
    """Call `run_generation` until `is_finished`.

    The run also ends after `stagnation_limit` evaluations that neither improve nor approach the best value.
    """

    def __init__(
        self,
        context: SolverContext,
        distribution: CmaDistribution,
        stagnation_limit: float = math.inf,
        use_surrogate: bool = True,
    ) -> None:
        self.distribution, self._stagnation_limit = distribution, stagnation_limit
        indices = (
            context.get_known_indices(CONSTANTS.recent_point_count) if use_surrogate else context.rows[:0]
        )
        points = context.points(indices)
        distances = np.linalg.norm(distribution.whiten_points(points), axis=1)
        nearby = np.argsort(-distances)[np.count_nonzero(distances > 2 * math.sqrt(context.d) + 1) :]
        max_full_dimension = MAX_FULL_MODEL_DIMENSION
        if context.options.stop_on_convergence:
            max_full_dimension = CONSTANTS.max_full_model_dimension_without_budget
        values = context.values(indices[nearby])
        self.surrogate = Surrogate(distribution, points[nearby], values, max_full_dimension, use_surrogate)
        self._has_discrete, self.is_finished = bool(context.space.is_discrete.any()), False
        self.evaluation_count = 0
        self.stagnant_count = 0  # evaluations since it has improved or approached the best value
        self._generation_minima: list[float] = []
        self._best_value, self._gap = context.lowest, math.inf

    @property
    def has_converged(self) -> bool:
        """Whether the run has ended with its distribution contracted to a point."""
        deviation = self.distribution.max_standard_deviation
        return self.is_finished and deviation < CONSTANTS.converged_standard_deviation

    def run_generation(self, context: SolverContext) -> Search[FloatArray]:
        """Return the values that were evaluated."""
        distribution, d = self.distribution, context.d
        if self._has_discrete:
            spacing = context.compute_integer_spacing(distribution.mean.clip(0, 1))
            distribution.enforce_min_deviations(spacing * min(0.3, 0.15 + 1 / d))
        samples = distribution.sample_population(context.rng)
        if (minimizer := self.surrogate.compute_minimizer()) is not None:
            samples[0] = distribution.clip_injected_point(minimizer)
        worker_count = context.counters.worker_count
        scores, values = yield from self.surrogate.score_population(samples.clip(0.0, 1.0), worker_count)
        rate = CONSTANTS.hessian_adaptation_rate * len(values) / (d + 1) / (d + 2)
        distribution.update(
            distribution.sort_samples(samples, scores), self.surrogate.compute_adaptation(rate)
        )
        self._generation_minima.append(minimum := min(values.tolist()))
        self.evaluation_count += len(values)
        self.stagnant_count += len(values)
        if minimum < self._best_value:
            self._best_value, self.stagnant_count = minimum, 0
        elif 0 < minimum - self._best_value < CONSTANTS.gap_reduction_factor * self._gap:
            self._gap, self.stagnant_count = minimum - self._best_value, 0
        deviation = distribution.max_standard_deviation
        self.is_finished = (
            self.stagnant_count > self._stagnation_limit
            or not CONSTANTS.min_standard_deviation < deviation < CONSTANTS.max_standard_deviation
            or self._has_stagnated(context)
        )
        return values

    def _has_stagnated(self, context: SolverContext) -> bool:
        minima, dimension_ratio = self._generation_minima, context.d / self.distribution.population_size
        window = 5 + int(10 * dimension_ratio)
        if len(minima) < window:
            return False
        low, high = min(minima[-window:]), max(minima[-window:])
        tolerance = compute_value_tolerance(low, context.options.tolerance)
        if low == math.inf or high - low <= max(
            tolerance, CONSTANTS.min_progress_ratio * (low - context.lowest)
        ):
            return True
        window = int(14 + 20 * dimension_ratio + 0.07 * len(minima))
        if len(minima) < 2 * window or len(minima) % 5:
            return False
        recent, earlier = sorted(minima[-window:]), sorted(minima[-2 * window : -window])
        return recent[0] >= earlier[0] and recent[window // 2] >= earlier[window // 2]
