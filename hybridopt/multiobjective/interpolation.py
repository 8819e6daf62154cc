"""The operator that fills the gaps of the front from the segments between its points."""

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import IntArray
from hybridopt.core.requests import Requests
from hybridopt.multiobjective.front_state import BatchEvaluation, FrontState
from hybridopt.multiobjective.variation import sample_population

EXTRAPOLATION_PROBABILITY = 0.2
MAX_BISECTION_COUNT = 6
PLATEAU_TOLERANCE = 0.1  # the distance of the values from those at one end, relative to the other end


def interpolate_neighbors(
    state: FrontState, point_count: int, evaluate: BatchEvaluation
) -> Requests[IntArray]:
    """Move points of the front towards a neighbour across a gap, or away from it.

    Where the values hardly differ from those at one end, the rest of the segment is bisected.
    """
    rng, anchors = state.rng, state.select_anchors(point_count)
    ends = np.array([anchors, _find_neighbors(state, anchors)])
    signs = np.where(rng.random(point_count) < EXTRAPOLATION_PROBABILITY, -1.0, 1.0)
    fractions = signs * rng.uniform(0.3, 0.7, point_count)
    batches: list[IntArray] = []
    while fractions.size and len(batches) <= MAX_BISECTION_COUNT:
        starts, stops = state.points[ends]
        indices = yield from evaluate(
            starts + fractions[:, None] * (stops - starts) * ~state.space.is_categorical
        )
        batches.append(indices)
        offsets = (state.get_objectives(ends) - state.get_objectives(indices)) / state.front.scales
        distances = np.linalg.norm(offsets, axis=2)
        is_bisected = distances.min(axis=0) < PLATEAU_TOLERANCE * distances.max(axis=0)
        is_bisected &= (fractions > 0) & (indices != ends).all(axis=0)
        ends[distances.argmin(axis=0), np.arange(indices.size)] = indices
        ends, fractions = ends[:, is_bisected], np.full(is_bisected.sum(), 0.5)
    return np.concatenate(batches)


def _find_neighbors(state: FrontState, anchors: IntArray) -> IntArray:
    """Return for each anchor a point of the front with similar values, preferably across a large gap."""
    front = state.front
    if front.count < 2:
        return sample_population(state, anchors.size)
    values, anchor_values = front.values[: front.count], state.get_objectives(anchors)
    if values.shape[1] == 2:
        rows = (np.searchsorted(values[:, 0], anchor_values[:, :1]) + np.array([-1, 1])).clip(
            0, front.count - 1
        )
        areas = np.abs(((values[rows] - anchor_values[:, None]) / front.scales).prod(axis=2))
        sides = (areas * state.rng.random(areas.shape)).argmax(axis=1)
        return front.indices[rows[np.arange(anchors.size), sides]]
    distances = cdist(anchor_values / front.scales, values / front.scales, "sqeuclidean")
    rank = int(front.count ** state.rng.random())  # a distant point may lie across a hole in the front
    return front.indices[np.argpartition(distances, rank, axis=1)[:, rank]]
