"""The test for a constraint whose constant term is too small for the search region to resolve.

In a region of width 1, x >= 1e-20 cannot be told from x >= 0, and the feasibility tolerance accepts x = 0.
"""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.requests import RankingRequest, Requests
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.coordinates import VERIFY_PHASE, evaluate_coordinates
from hybridopt.scheduling.region_policy import UNDERRESOLVED_FRACTION

MAX_RELATIVE_GAP = 1e-7  # of a constraint that is met, relative to the magnitude of its terms
LINEARITY_TOLERANCE = 1e-3


def detect_constraint_offsets(
    state: SearchState, index: int, jacobian: FloatArray, is_active: BoolArray | bool = False
) -> Requests[bool]:
    """Return whether a violated or active constraint has such a term, and if so, lower its tolerance.

    The variables near zero are set to zero. A constraint's value there is no rounding error if a Newton step
    by `jacobian`, which holds near the evaluation `index`, changes that value as predicted.
    """
    archive, J = state.archive, np.nan_to_num(jacobian, posinf=0.0, neginf=0.0)
    x, values = archive.x[index, state.space.free_indices], archive.constraints[index]
    widths = state.region.compute_slopes(archive.x[index])
    is_small = (np.abs(x) < UNDERRESOLVED_FRACTION * widths) & ~state.space.is_discrete
    is_selected = (is_active | (values > 0)) & J[:, is_small].any(axis=1)
    term_magnitudes = np.abs(J) @ np.abs(x)
    is_loose = (term_magnitudes > 0) & (term_magnitudes < state.ranking.constraint_tolerances)
    is_unresolved = is_selected & (is_loose | (np.abs(values) > MAX_RELATIVE_GAP * term_magnitudes))
    if not is_unresolved.any():
        return False
    is_small &= J[is_unresolved].any(axis=0)
    origin = np.where(is_small, 0.0, x)
    (index,) = (yield from evaluate_coordinates(state, origin[None], VERIFY_PHASE)).tolist()
    origin, offsets = archive.x[index, state.space.free_indices], archive.constraints[index]
    is_selected = (is_selected | (offsets > 0)) & J[:, is_small].any(axis=1)
    if not (np.isfinite(offsets).all() and offsets[is_unresolved].any()):
        return False
    A = (J * widths * is_small)[is_selected]
    norms = np.abs(A).max(axis=1)
    step = -np.linalg.lstsq(A / norms[:, None], offsets[is_selected] / norms)[0] * widths * is_small
    (index,) = (yield from evaluate_coordinates(state, (origin + step)[None], VERIFY_PHASE)).tolist()
    changes = J @ (archive.x[index, state.space.free_indices] - origin)
    errors = np.abs(archive.constraints[index] - offsets - changes)
    has_offset = is_selected & (offsets != 0) & (errors < LINEARITY_TOLERANCE * np.abs(changes))
    if not (has_offset & is_unresolved).any():
        return False
    yield RankingRequest(linearization=(index, J), constraint_offsets=np.where(has_offset, offsets, np.inf))
    return True
