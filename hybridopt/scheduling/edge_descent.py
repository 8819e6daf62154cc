"""The descent along the edge of a region in which f fails, where the slope of f is unbounded."""

import math

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.conjugate_basis import measure_conjugate_basis
from hybridopt.numerics.newton_line import search_newton_line
from hybridopt.numerics.singular_edge import detect_singular_edge
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.coordinates import (
    compute_finite_bounds,
    compute_variable_scales,
    evaluate_sampler,
    get_coordinates,
)

MAX_DIMENSION = 8  # a Newton step along the edge takes about 25 d² evaluations
MAX_ITERATION_COUNT = 20
MIN_GAIN_TO_NOISE = 10.0


def descend_along_singular_edge(state: SearchState, start_count: int) -> Requests[bool]:
    """Take Newton steps on a singular edge beside the best point. Return whether they have converged.

    It looks for the edge only if an evaluation after the first `start_count` has failed.
    """
    index, bounds = state.best_index, compute_finite_bounds(state)
    has_failed_point = (state.archive.values[start_count : state.archive.count] == math.inf).any()
    is_applicable = 1 < state.space.dimension <= MAX_DIMENSION and not (
        state.problem.has_constraints or state.noise_level or state.space.is_discrete.any()
    )
    if not (has_failed_point and is_applicable and state.options.may_end_after_descent):
        return False
    x, value = get_coordinates(state, index), state.archive.values[index]
    edge = yield from evaluate_sampler(
        state, detect_singular_edge(x, value, compute_variable_scales(state, index), bounds)
    )
    if edge is None:
        return False

    def evaluate_on_edge(coordinates: FloatArray) -> Requests[FloatArray]:
        return evaluate_sampler(state, edge.project_points(coordinates))

    for _ in range(MAX_ITERATION_COUNT):
        x, value = edge.x, edge.value
        basis = yield from run_sampler(edge.create_tangent_basis(), evaluate_on_edge)
        basis = yield from run_sampler(
            measure_conjugate_basis(x, value, basis, bounds, is_checked=True), evaluate_on_edge
        )
        yield from run_sampler(search_newton_line(x, value, basis, edge.noise), evaluate_on_edge)
        if value - edge.value <= (min_gain := MIN_GAIN_TO_NOISE * edge.noise):
            return bool(
                len(basis.directions) and edge.value <= state.archive.values[state.best_index] + min_gain
            )
    return False
