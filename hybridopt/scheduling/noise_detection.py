"""The tests for noise, which differs between calls, and for jitter, which differs between nearby points."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.learning_curve import NOISE_TEST_PHASE
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.numerics.axis_scan import run_sampler
from hybridopt.numerics.noise_level import measure_noise_level
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.region_policy import create_local_region

PROBE_PHASE = "probe"
RELATIVE_PERTURBATION = 1e-13
MIN_RELATIVE_NOISE = 1e-11  # of |f|; a smaller difference may be the rounding of a parallel sum
MIN_INTEGER_TEST_BUDGET = 10


def detect_noise(state: SearchState, index: int, reference_index: int, may_be_jitter: bool) -> Requests[None]:
    """Perturb a point by a relative step of 1e-13, and evaluate it again only if f changes too much.

    The difference in f from `reference_index` sets the scale. At the end of a search a jump is more probably
    a discontinuity, so `may_be_jitter` is False there.
    """
    values = state.archive.values
    spread = abs(values[reference_index] - values[index])
    index = yield from replace_given_evaluation(state, index)
    value, (point, step_size) = float(state.archive.values[index]), _perturb_point(state, index)
    noise_threshold = max(max(1e-9, 2e4 * step_size) * spread, MIN_RELATIVE_NOISE * abs(value))
    curves = state.archive.curves
    # The first steps of a trial suffice for the test, unless its curve starts with a constant.
    is_shortened = index in curves and len(set(curves[index].rung_values[:2])) > 1
    (perturbed_index,) = yield EvaluationRequest(point, NOISE_TEST_PHASE if is_shortened else PROBE_PHASE)
    change = abs(state.archive.values[perturbed_index] - value)
    if index in curves and state.archive.is_pruned[perturbed_index]:
        change = curves[index].compute_distance(curves[perturbed_index])
    if noise_threshold < change < math.inf:
        if spread and may_be_jitter:
            state.set_noise_level(change, is_noisy=False)
        yield from _compare_repeated_value(state, index, noise_threshold)


def detect_integer_noise(state: SearchState) -> Requests[None]:
    """Spend one repeated evaluation on a grid that the run cannot exhaust (no point can be perturbed)."""
    archive = state.archive
    if not MIN_INTEGER_TEST_BUDGET <= state.horizon < state.space.point_count:
        return
    values = np.where(np.array(archive.phases) == GIVEN_PHASE, np.inf, archive.values[: archive.count])
    if values[index := int(values.argmin())] < math.inf:
        yield from _compare_repeated_value(state, index, MIN_RELATIVE_NOISE * abs(values[index]))


def update_jitter_level(state: SearchState, index: int, phase: str) -> Requests[None]:
    """Jitter that was measured at a far higher value of f may be many decades too large here."""
    if not state.noise_level:
        return
    region = create_local_region(state.region, state.archive.x[index])

    def evaluate_points(points: FloatArray) -> Requests[FloatArray]:
        indices = yield EvaluationRequest(region.decode(points), phase)
        return state.archive.values[indices]

    u = region.encode(state.archive.x[index])
    sampler = measure_noise_level(
        u, ~state.space.is_discrete, region.compute_magnitudes(u, 1e-3, 1e3), state.noise_level
    )
    level = yield from run_sampler(sampler, evaluate_points)
    state.set_noise_level(min(state.noise_level, level), is_noisy=False)


def replace_given_evaluation(state: SearchState, index: int) -> Requests[int]:
    """A value that the user supplied may be rounded, so differences start from a fresh one beside it."""
    if state.archive.phases[index] != GIVEN_PHASE:
        return index
    (fresh_index,) = yield EvaluationRequest(_perturb_point(state, index)[0], PROBE_PHASE)
    return int(fresh_index) if state.archive.values[fresh_index] < math.inf else index


def _perturb_point(state: SearchState, index: int) -> tuple[FloatArray, float]:
    """Return the perturbed point, shape (1, variables), and the longest step in the unit cube."""
    region = create_local_region(state.region, state.archive.x[index])
    u = region.encode(state.archive.x[index])
    magnitudes = np.where(state.space.is_logarithmic, 1 / region.width, np.abs(u - region.zero_position))
    steps = RELATIVE_PERTURBATION * magnitudes.clip(1e-3, 1e3)
    point = u + np.where(u > 0.5, -steps, steps) * ~state.space.is_discrete
    return region.decode(point[None]), float(steps.max())


def _compare_repeated_value(state: SearchState, index: int, noise_threshold: float) -> Requests[None]:
    """Evaluate a point again. If its value differs, mark the run as noisy and estimate the value."""
    (repeat_index,) = yield state.create_repeat_request(index, 1, PROBE_PHASE)
    change = abs(state.archive.values[repeat_index] - state.archive.values[index])
    if noise_threshold < change < math.inf:
        state.set_noise_level(max(change, state.noise_level), is_noisy=True)
        # The best supplied value is the lowest of many noise samples, and wins unless it is confirmed.
        is_best_given = state.archive.phases[state.best_index] == GIVEN_PHASE
        yield state.create_repeat_request(state.best_index if is_best_given else index, 2, CONFIRM_PHASE)
