"""The choice of where a model is fitted and searched. Each function here defines one operator."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.jit import defer_first_compilation
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.multiobjective.front_state import FrontState

MAX_SAMPLE_SIZE = 110  # exceeded only to keep a linear model determined, up to the next limit
MAX_LINEAR_SAMPLE_SIZE = 300
WIDE_SPAN = 4  # a wide sample is drawn from so many times its size of the nearest points
LOCAL_RADII, WIDE_RADII, COARSE_RADII = (0.2, 1.5), (0.3, 1.5), (0.7, 3.0)  # relative to the sample's radius
EXTREME_RADII = (0.3, 3.0)  # likewise
EXTREME_WEIGHT = 0.01  # of the other objectives, so that an extreme point is not nearly dominated
NICHE_RADII = (0.1, 0.5)  # relative to the distance of the nearest better point
RESOLUTIONS = (0.012, 0.12)  # the spacing of a thinned sample, relative to the unit cube's diagonal
EXTENSIONS = (0.1, 10.0)  # of the reference point while exploring, relative to the front's extent
MIN_DISTANCE_FRACTION = 0.02  # of a new point from the sample, relative to the trust radius
#: An upper limit on a new point's distance from the sample, relative to the center's nearest neighbour.
NEIGHBOR_DISTANCE_FRACTION = 0.3
OPTIMISM = 1.0  # the largest, in residual standard deviations per sample radius
NICHE_EXPONENT = 0.5  # of the rank, by which a candidate's score falls


class TrustRegion(NamedTuple):
    """Lengths are in the coordinates of the embedding."""

    sample: IntArray  # the evaluations that the model is fitted to; the first is the center
    sample_radius: float  # their root mean square distance from the center
    radius: float
    min_distance: float  # of a new point from the sample
    is_anchored: bool = True  # whether the model is shifted to reproduce the center's objective values
    extension: float = 0.0  # of the reference point, relative to the front's extent
    optimism: float = 0.0  # if positive, distance from the sample lowers a prediction, and choices vary


def select_local_region(state: FrontState, pool: IntArray) -> TrustRegion:
    """Refine the front around one of its points, from the nearest evaluations."""
    sample, sample_radius = select_sample(state, pool, int(state.select_anchors(1)[0]))
    radius = sample_radius * _draw_log_uniform(state, LOCAL_RADII)
    return TrustRegion(sample, sample_radius, radius, _compute_min_distance(state, sample, radius))


def select_extreme_region(state: FrontState, pool: IntArray) -> TrustRegion:
    """Extend the front beyond its best point in one objective."""
    front = state.front
    if not front.count or front.has_fixed_reference:
        return select_local_region(state, pool)
    weights = np.full(front.scales.size, EXTREME_WEIGHT)
    weights[state.rng.integers(weights.size)] = 1.0
    anchor = front.indices[((front.values[: front.count] / front.scales) @ weights).argmin()]
    sample, sample_radius = select_sample(state, pool, int(anchor), int(state.rng.integers(1, WIDE_SPAN)))
    radius = sample_radius * _draw_log_uniform(state, EXTREME_RADII)
    return TrustRegion(
        sample, sample_radius, radius, _compute_min_distance(state, sample, radius), extension=EXTENSIONS[1]
    )


def select_wide_region(state: FrontState, pool: IntArray) -> TrustRegion:
    """Take a longer step from a point of the front, with a sample that thins out with the distance."""
    sample, sample_radius = select_sample(state, pool, int(state.select_anchors(1)[0]), WIDE_SPAN)
    radius = sample_radius * _draw_log_uniform(state, WIDE_RADII)
    return TrustRegion(
        sample, sample_radius, radius, _compute_min_distance(state, sample, radius), is_anchored=False
    )


def select_coarse_region(state: FrontState, pool: IntArray) -> TrustRegion:
    """Follow the trend of the best points at a random resolution, to a point apart from all of them.

    The distance requirement is that of CORS (Regis and Shoemaker 2005).
    """
    anchor, extension = state.select_anchors(1), _draw_log_uniform(state, EXTENSIONS)
    ranked = _rank_evaluations(state, pool, extension)
    sample, spacing = _thin_sample(state, np.concatenate([anchor, ranked[ranked != anchor]]))
    sample_radius = _compute_sample_radius(_compute_squared_distances(state, sample, int(anchor[0])))
    radius = max(sample_radius * _draw_log_uniform(state, COARSE_RADII), 3 * spacing)
    min_distance, optimism = spacing * state.rng.uniform(0.3, 1.7), OPTIMISM * (1 - state.rng.random())
    return TrustRegion(sample, sample_radius, radius, min_distance, False, extension, optimism)


def select_niche_region(state: FrontState, pool: IntArray) -> TrustRegion:
    """Descend from a good dominated point that is far from all better ones, and so likely in another basin.

    That is the criterion of nearest-better clustering (Preuss 2010). A step that succeeds replaces its parent
    as that point, so a descent continues over several calls until it nears the front or stalls.
    """
    extension = _draw_log_uniform(state, EXTENSIONS)
    leaders, spacing = _thin_sample(state, _rank_evaluations(state, pool, extension))
    distances = cdist(state.coordinates[leaders], state.coordinates[leaders])
    better_distances = distances.min(axis=1, where=np.tri(leaders.size, k=-1, dtype=bool), initial=np.inf)
    better_distances[0] = spacing
    is_dominated = ~np.isin(leaders, state.front.indices[: state.front.count], kind="table")
    scores = (
        is_dominated
        * better_distances
        * state.priorities[leaders]
        / (3 + is_dominated.cumsum()) ** NICHE_EXPONENT
    )
    anchor = int(leaders[scores.argmax()])
    state.lower_priorities(anchor)
    radius = max(better_distances[scores.argmax()], spacing) * state.rng.uniform(*NICHE_RADII)
    return TrustRegion(*select_sample(state, pool, anchor), radius, 0.1 * radius, extension=extension)


def select_sample(state: FrontState, pool: IntArray, center: int, span: int = 1) -> tuple[IntArray, float]:
    """Return evaluations near the center, which is the first, and their root mean square distance."""
    size, pool = _compute_sample_size(state), np.concatenate([[center], pool[pool != center]])
    squares = _compute_squared_distances(state, pool, center)
    order = np.argsort(squares)[: span * size]
    order[order == 0], order[0] = order[0], 0  # a repeated point may have preceded the center
    if order.size > size:
        ranks = np.arange(size)
        order = order[(ranks + (order.size - size) * (ranks / size) ** 3).astype(int)]
    return pool[order], _compute_sample_radius(squares[order])


def _compute_min_distance(state: FrontState, sample: IntArray, radius: float) -> float:
    """The second sample point is the center's nearest neighbour."""
    return min(
        MIN_DISTANCE_FRACTION * radius, NEIGHBOR_DISTANCE_FRACTION * math.dist(*state.coordinates[sample[:2]])
    )


def _compute_sample_size(state: FrontState) -> int:
    """A little more than a quadratic has terms."""
    d = state.embedding.size
    size = min(1.3 * (d + 1) * (d + 2) / 2 + 15, MAX_SAMPLE_SIZE)
    return int(max(size, min(1.5 * d, MAX_LINEAR_SAMPLE_SIZE)))


def _compute_squared_distances(state: FrontState, indices: IntArray, center: int) -> FloatArray:
    return cdist(state.coordinates[center, None], state.coordinates.take(indices, axis=0), "sqeuclidean")[0]


def _compute_sample_radius(squared_distances: FloatArray) -> float:
    return math.sqrt(squared_distances.sum() / squared_distances.size) or 0.1


def _draw_log_uniform(state: FrontState, limits: tuple[float, float]) -> float:
    return limits[0] * (limits[1] / limits[0]) ** state.rng.random()


def _rank_evaluations(state: FrontState, pool: IntArray, extension: float) -> IntArray:
    """Order by violation, and then by distance from the front. Its own points come in random order."""
    shortfalls = -state.front.compute_gains(state.get_objectives(pool), extension)
    shortfalls += 1e-9 * state.rng.random(pool.size)
    if state.archive.constraint_count:
        return pool[np.lexsort([shortfalls, state.compute_violations(pool)])]
    return pool[np.argsort(shortfalls)]


def _thin_sample(state: FrontState, ranked: IntArray) -> tuple[IntArray, float]:
    """Return the first evaluations that keep a random spacing from those before them, and that spacing."""
    spacing, size = math.sqrt(state.d) * _draw_log_uniform(state, RESOLUTIONS), _compute_sample_size(state)
    kept = np.empty(max(size, min(2 * size, MAX_SAMPLE_SIZE)), dtype=np.int64)
    kept_count = _thin_points(state.coordinates, ranked, spacing, kept)
    return kept[:kept_count] if kept_count >= min(state.d + 2, size) else ranked[:size], spacing


@defer_first_compilation
def _thin_points(points: FloatArray, rows: IntArray, spacing: float, kept: IntArray) -> int:
    """Fill `kept` with those of `rows` that lie `spacing` from all kept before, and return their number."""
    count = 0
    for row in rows:
        is_apart = True
        for position in range(count):
            square = 0.0
            for i in range(points.shape[1]):
                offset = points[row, i] - points[kept[position], i]
                square += offset * offset
            if square < spacing * spacing:
                is_apart = False
                break
        if is_apart:
            kept[count] = row
            count += 1
            if count == kept.size:
                break
    return count
