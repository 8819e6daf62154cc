"""The refinement of a noisy function's minimum, and the estimation of its value."""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt.core.replicates import CONFIRM_PHASE
from hybridopt.core.requests import Requests
from hybridopt.core.transforms import AsinhTransform
from hybridopt.numerics.cma_distribution import (
    CmaDistribution,
    compute_default_population_size,
    compute_interquartile_range,
)
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.response_surface import ResponseSurface
from hybridopt.portfolio.search_state import SearchState


@dataclass(frozen=True)
class NoiseConstants:
    """Set by sweeps on generated problems with added noise."""

    repeat_count: int = 3  # of an intermediate estimate
    final_repeat_fraction: float = 0.01  # of the horizon, for the final estimate
    estimate_interval_factor: float = 1.3  # growth of the evaluation count between intermediate estimates
    min_estimate_interval: int = 50
    min_horizon_for_outlier_test: int = 200
    min_cma_fraction: float = 0.2  # of the refinement's evaluations
    min_signal_to_noise: float = 1.5  # CMA-ES hands over to the response surface below it
    smoothing_rate: float = 0.25  # of the logarithm of that ratio
    step_size_growth: float = 1.1  # per generation in which noise dominates
    population_growth: float = 1.15


CONSTANTS = NoiseConstants()


def estimate_mean_value(
    state: SearchState, index: int | None, repeat_count: int = CONSTANTS.repeat_count
) -> Requests[None]:
    """Evaluate a point again, so that it competes for the solution with an unbiased estimate."""
    if index is not None:
        yield state.create_repeat_request(index, repeat_count, CONFIRM_PHASE)


class NoisyRefinement:
    """CMA-ES while the values stand out from the noise, then a response surface, which averages over it."""

    def __init__(self, state: SearchState, transform: AsinhTransform) -> None:
        self._state, self._counters = state, state.counters
        self._context = SolverContext(state, "rsm", transform)
        final_repeat_count = int(np.clip(CONSTANTS.final_repeat_fraction * state.horizon, 3, 100))
        final_repeat_count += 2 * (state.horizon >= CONSTANTS.min_horizon_for_outlier_test)
        self._end_count = state.horizon - final_repeat_count - 1
        self._distribution = self._fit_distribution()
        self._last_estimate_count = state.counters.dispatched_count

    def request_points(self) -> Requests[None]:
        yield from self._run_cma()
        yield from self._run_response_surface()
        if self._state.horizon >= CONSTANTS.min_horizon_for_outlier_test:
            yield from self._test_outlier()
        repeat_count = int(np.clip(self._state.horizon - self._counters.dispatched_count - 1, 2, 200))
        yield from self._estimate_at_mean(repeat_count)

    @property
    def _remaining_count(self) -> int:
        return self._end_count - self._counters.dispatched_count

    def _run_cma(self) -> Requests[None]:
        """Run until the values of a generation differ little more than two values at one point."""
        state, context, distribution = self._state, self._context, self._distribution
        log_ratio, max_remaining_count = 2.0, (1 - CONSTANTS.min_cma_fraction) * self._remaining_count
        while (
            (log_ratio > 0 or self._remaining_count > max_remaining_count)
            and self._remaining_count > distribution.population_size + 1
            and distribution.standard_deviations.max() > 1e-13
        ):
            samples = distribution.sample_population(state.rng)
            indices = yield state.create_request(context.transform.invert(samples.clip(0.0, 1.0)), "cma")
            values = context.values(indices)
            distribution.update(distribution.sort_samples(samples, values))
            (repeated_value,) = context.values((yield state.create_repeat_request(int(indices[0]), 1, "cma")))
            signal, noise = compute_interquartile_range(values), abs(repeated_value - values[0]) + 1e-300
            if np.count_nonzero(values < np.inf) > 3 and noise < np.inf:
                observed = float(np.clip(np.log(signal / noise / CONSTANTS.min_signal_to_noise), -2, 2))
                log_ratio += CONSTANTS.smoothing_rate * (observed - log_ratio)
            if log_ratio < 0:
                distribution.sigma *= (
                    CONSTANTS.step_size_growth if distribution.standard_deviations.max() < 0.2 else 1.0
                )
                size = int(distribution.population_size * CONSTANTS.population_growth) + 1
                distribution.set_population_size(min(size, 10 * context.d + 10))
            yield from self._estimate_if_due()

    def _run_response_surface(self) -> Requests[None]:
        surface = ResponseSurface(self._distribution, target_signal_to_noise=1.0)
        self._distribution.sigma *= 2.0
        self._last_estimate_count = self._counters.dispatched_count
        while (remaining_count := self._remaining_count) > surface.term_count // 2 + 2:
            point_count = (
                remaining_count if remaining_count < 1.5 * surface.batch_size else surface.batch_size
            )
            yield from run_solver(self._context, surface.run_iteration(self._state.rng, point_count))
            if self._remaining_count == remaining_count:  # the distribution has narrowed to known points
                break
            if self._remaining_count > CONSTANTS.min_estimate_interval:
                yield from self._estimate_if_due()

    def _estimate_if_due(self) -> Requests[None]:
        """Intermediate estimates give a good solution to a run that is stopped early."""
        due_count = CONSTANTS.estimate_interval_factor * self._last_estimate_count
        if self._counters.dispatched_count > due_count + CONSTANTS.min_estimate_interval:
            self._last_estimate_count = self._counters.dispatched_count
            if self._state.select_solution() != self._state.replicates.best_estimate:
                yield from self._test_outlier()
            yield from self._estimate_at_mean(CONSTANTS.repeat_count)

    def _test_outlier(self) -> Requests[None]:
        """Under heavy-tailed noise, the best single evaluation wins falsely unless it is repeated."""
        state = self._state
        if state.replicates.count_confirmations(state.best_index) < 2:
            yield from estimate_mean_value(state, state.best_index, 2)

    def _estimate_at_mean(self, repeat_count: int) -> Requests[None]:
        mean = self._context.transform.invert(self._distribution.mean.clip(0.0, 1.0)[None])
        request = self._state.create_request(mean.repeat(repeat_count + 1, axis=0), CONFIRM_PHASE)
        yield request._replace(is_repeat=True)

    def _fit_distribution(self) -> CmaDistribution:
        """Return the distribution of the best points near the current solution."""
        context, d = self._context, self._context.d
        indices = context.get_known_indices(2000)
        elite_count = max(4, min(10 * d, len(indices) // 5))
        center = context.points(self._state.select_solution().archive_index)
        steps = context.points(indices[np.argsort(context.values(indices))[:elite_count]]) - center
        steps = steps[np.argsort(np.linalg.norm(steps, axis=1))[: max(3, 3 * len(steps) // 4)]]
        covariance = steps.T @ steps / len(steps)
        variance = max(np.trace(covariance) / d, 1e-20)
        ridge = 1e-3 * np.eye(d) * (1 + 300 * (len(steps) < 3 * d))
        return CmaDistribution(
            center,
            1.5 * math.sqrt(variance),
            covariance / variance + ridge,
            int(1.5 * compute_default_population_size(d)),
        )
