"""Descents in the logarithms of the variables, after x0 has proved wrong by orders of magnitude.

That is usual for a fit from a start of all ones. A region that has grown to hold an amplitude of 1e4 says
nothing about the magnitudes of the other variables, and a uniform sample of it has no small values.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.core.search_region import NO_ZERO_POSITION, SearchRegion
from hybridopt.core.search_space import SearchSpace
from hybridopt.portfolio.context import Search, SolverContext, run_solver
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.single_basin import RESTART_PHASE
from hybridopt.scheduling.termination import REPEAT_TOLERANCE


@dataclass(frozen=True)
class MagnitudeConstants:
    """Set by sweeps on generated fits."""

    max_dimension: int = 20
    min_growth: float = 30.0  # of a variable's magnitude over that in x0
    max_growth: float = 1e6  # the same, for a start point
    region_growth: float = 100.0  # of the region over the range of the start points
    candidates_per_dimension: int = 10
    max_initial_step: float = 0.03
    descent_limit_per_dimension: int = 100
    evaluation_limit_per_dimension: int = 1000
    max_budget_fraction: float = 1 / 3
    repeat_count: int = 3
    partial_probability: float = 0.5  # that a start keeps some variables of the best descent's end


CONSTANTS = MagnitudeConstants()


class MagnitudeRegion(SearchRegion):
    """A box in asinh(x / units), which is logarithmic in |x| above the units."""

    def __init__(self, region: SearchRegion, units: FloatArray, max_magnitudes: FloatArray) -> None:
        super().__init__(region.space, -max_magnitudes, max_magnitudes)
        self._units = units
        self.origin, end = np.arcsinh(np.array([self.origin, self.origin + self.width]) / units)
        self.width, self.zero_position = end - self.origin, np.full(units.size, NO_ZERO_POSITION)
        self._is_plain_box = False
        self._set_decoding_rows(end)

    def to_points(self, coordinates: FloatArray) -> FloatArray:
        return super().to_points(self._units * np.sinh(coordinates))

    def to_axis_coordinates(self, x: FloatArray) -> FloatArray:
        return np.arcsinh(super().to_axis_coordinates(x) / self._units)

    def compute_slopes(self, x: FloatArray) -> FloatArray:
        return self.width * np.hypot(self._units, x[self.space.free_indices])


def is_magnitude_search_due(state: SearchState) -> bool:
    space, problem = state.space, state.problem
    if not state.options.stops_at_single_basin or space.dimension > CONSTANTS.max_dimension:
        return False
    if state.is_noisy or problem.has_constraints or problem.loss or state.ranking.best_index is None:
        return False
    return compute_start_growth(state.region, state.archive.x[state.best_index]) is not None


def search_magnitudes(state: SearchState) -> Requests[None]:
    """Descend from log-uniform points, until several descents have reached the best value."""
    d, units = state.space.dimension, compute_start_units(state.space)
    growth = compute_start_growth(state.region, state.archive.x[state.best_index])
    assert growth
    region = MagnitudeRegion(state.region, np.abs(units), CONSTANTS.region_growth * growth * np.abs(units))
    evaluation_limit = min(
        CONSTANTS.evaluation_limit_per_dimension * d,
        CONSTANTS.max_budget_fraction * state.counters.remaining_budget,
    )
    end_count, repeat_count = state.counters.dispatched_count + evaluation_limit, 0
    end_indices: list[int] = []
    while state.counters.dispatched_count < end_count and repeat_count < CONSTANTS.repeat_count:
        context, previous_index = SolverContext(state, RESTART_PHASE, region=region), state.best_index
        exponents = state.rng.random((CONSTANTS.candidates_per_dimension * d, d))
        candidates = region.to_points(np.arcsinh(np.sign(units) * growth**exponents))
        if is_partial := bool(end_indices) and state.rng.random() < CONSTANTS.partial_probability:
            base_index = end_indices[state.archive.values[end_indices].argmin()]
            is_kept = state.rng.random(candidates.shape) < 0.5
            is_kept[(~is_kept).sum(axis=1) < max(2, d // 3)] = False
            candidates = np.where(is_kept, state.archive.x[base_index], candidates)
        search = _descend_from_best(context, candidates)
        yield from run_solver(context, search, CONSTANTS.descent_limit_per_dimension * d)
        if (index := context.search_best_index) is None:
            return
        end_indices.append(index)
        if not state.is_same_minimum(state.best_index, previous_index, REPEAT_TOLERANCE):
            repeat_count = 0
        elif state.is_same_minimum(state.best_index, index, REPEAT_TOLERANCE):
            if state.verified_minimum:  # unlike a plateau, a regular minimum needs one repeat
                return
            repeat_count += not is_partial


def _descend_from_best(context: SolverContext, candidates: FloatArray) -> Search[None]:
    values = yield EvaluationRequest(candidates, context.name)
    if values.min() < np.inf:
        search = QuasiNewtonSearch(context, int(context.rows[values.argmin()]), CONSTANTS.max_initial_step)
        while not search.termination_reason:
            yield from search.run_iteration()


def compute_start_units(space: SearchSpace) -> FloatArray:
    """Return the free variables of x0, with 1 in place of 0."""
    assert space.x0 is not None
    x0 = space.x0[space.free_indices]
    return np.where(x0 == 0, 1.0, x0)


def compute_start_growth(region: SearchRegion, x: FloatArray) -> float | None:
    """Return the largest factor between x and x0, up to a limit, or None unless x0 was far too small."""
    space = region.space
    if space.x0 is None or not region.is_open or space.is_discrete.any() or space.is_logarithmic.any():
        return None
    growth = float(np.abs(x[space.free_indices] / compute_start_units(space)).max())
    return min(growth, CONSTANTS.max_growth) if growth > CONSTANTS.min_growth else None
