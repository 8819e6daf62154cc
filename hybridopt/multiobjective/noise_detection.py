"""The test for noise in several objectives, by repeated evaluations of one point of the front."""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.archive import Archive
from hybridopt.core.replicates import CONFIRM_PHASE
from hybridopt.core.requests import Requests
from hybridopt.portfolio.search_state import SearchState

ADDITIONAL_REPEAT_COUNT = 3  # after a first repeat that differs
#: A smaller difference may be the rounding of a parallel sum.
MIN_NOISE_PER_MAGNITUDE, MIN_NOISE_PER_SPREAD = 1e-11, 1e-9


def request_repeats(state: SearchState, index: int) -> Requests[None]:
    """Repeat an evaluation once, and several times more if its values differ."""
    yield state.create_repeat_request(index, 1, CONFIRM_PHASE)
    if estimate_noise_deviations(state.archive).any():
        yield state.create_repeat_request(index, ADDITIONAL_REPEAT_COUNT, CONFIRM_PHASE)


def find_repeats(archive: Archive, start: int = 0) -> BoolArray:
    """Return the mask of the repeats among the evaluations from index `start` on."""
    return np.array([phase == CONFIRM_PHASE for phase in archive.phases[start:]], dtype=bool)


@np.errstate(all="ignore")
def estimate_noise_deviations(archive: Archive) -> FloatArray:
    """Return each objective's standard deviation at the repeated point; 0 where no noise is known."""
    is_valid = archive.values[: archive.count] < np.inf
    repeat_indices = np.flatnonzero(is_valid & find_repeats(archive))
    if not repeat_indices.size:
        return np.zeros(archive.objective_count)
    is_same_point = (archive.x[: archive.count] == archive.x[repeat_indices[0]]).all(axis=1)
    objectives = archive.objectives[: archive.count]
    values = objectives[is_valid & is_same_point]
    ranges = np.ptp(values, axis=0)
    spreads = np.median(np.abs(objectives[is_valid] - values[0]), axis=0)
    is_noisy = ranges > np.maximum(MIN_NOISE_PER_MAGNITUDE * abs(values[0]), MIN_NOISE_PER_SPREAD * spreads)
    if not is_noisy.any():
        return np.zeros(archive.objective_count)
    return np.where(is_noisy, ranges * ((values - values[0]) / ranges).std(axis=0, ddof=1), 0.0)
