"""The first steps after supplied evaluations. They depend on no state but those evaluations.

A caller that creates a new run for each point or batch gets only these steps, so they form a complete search.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.replicates import GIVEN_PHASE
from hybridopt.core.requests import Requests
from hybridopt.numerics.nearest_better import compute_nearest_better_distances
from hybridopt.portfolio import gp
from hybridopt.portfolio.context import SolverContext
from hybridopt.portfolio.search_state import SearchState

WARM_START_CHOICE = "gp", "a model of the supplied evaluations proposed the points"
MIN_STEP_COUNT = 4  # or one per worker
GLOBAL_STEP_PROBABILITY = 0.3
QUADRATIC_STEP_PROBABILITY, MAX_QUADRATIC_DIMENSION = 0.5, 15
BEST_CENTER_PROBABILITY = 0.5  # while the best point's radius is between the two limits below
BASIN_RADIUS, MIN_RADIUS = 3e-3, 1e-8  # in the unit cube
LOG2_RADIUS_FACTORS = -1.5, 1.5  # the range of a random factor, by which the radius can shrink and grow


class WarmStart:
    """Several concurrent tasks may request its points."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._pending_points: dict[int, FloatArray] = {}  # by step
        self.step_count = 0

    def request_points(self) -> Requests[None]:
        state = self._state
        while self._is_step_due():
            context, step = SolverContext(state, "gp"), self.step_count
            # A seed that is reused with more evaluations must give other random numbers.
            context.rng = np.random.default_rng([int(state.rng.integers(2**63)), state.archive.count])
            self.step_count += 1
            pending_points = np.array(list(self._pending_points.values())).reshape(-1, context.d)
            self._pending_points[step] = point = _propose_point(context, pending_points)
            try:
                yield state.create_request(context.transform.invert(point[None]), context.name)
            finally:
                del self._pending_points[step]

    def _is_step_due(self) -> bool:
        state = self._state
        return (
            self.step_count < max(MIN_STEP_COUNT, state.counters.worker_count)
            and state.space.dimension <= gp.CONSTANTS.max_full_dimension
            and GIVEN_PHASE in state.archive.phases
        )


class StatelessTrustRegion(gp.TrustRegion):
    """Its radius is given, and its model keeps points that are far closer together than that."""

    def __init__(self, context: SolverContext, center_index: int, radius: float) -> None:
        super().__init__(context, center_index)
        self.radius = min(radius, gp.CONSTANTS.max_radius)
        self._constants = replace(self._constants, global_step_probability=GLOBAL_STEP_PROBABILITY)
        if radius < 10 * gp.CONSTANTS.cluster_resolution:
            self._pool = context.get_known_indices(gp.CONSTANTS.pool_size)
            self._pool = self._select_model_points(context.points(center_index))[0]

    def propose_quadratic_step(self) -> FloatArray | None:
        """Minimize a quadratic model of f, subject to those of the constraints. Discrete axes are fixed.

        The Gaussian process models a penalty function, whose kink keeps it from an active constraint.
        """
        context, archive = self.context, self.context.archive
        center = context.points(self.center_index)
        is_free = ~context.space.is_discrete & self._find_active_axes(center)
        indices, offsets = self._select_model_points(center)
        table = np.column_stack([archive.values[indices], archive.constraints[indices]])
        is_usable = np.isfinite(table).all(axis=1) & ~offsets[:, context.space.is_discrete].any(axis=1)
        d = int(is_free.sum())
        if not (0 < d <= MAX_QUADRATIC_DIMENSION and is_usable[0] and is_usable.sum() > d):
            return None
        rows, columns = np.triu_indices(d)

        def compute_terms(z: FloatArray) -> FloatArray:
            # With too few points, the small factor selects the model of least curvature.
            return np.concatenate([z, 1e-2 * z[..., rows] * z[..., columns]], axis=-1)

        Z, differences = offsets[is_usable][:, is_free] / self.radius, table[is_usable] - table[0]
        weights = 1 / (0.01 + (Z * Z).sum(axis=1, keepdims=True)) ** 2
        coefficients = np.linalg.lstsq(weights * compute_terms(Z), weights * differences, rcond=1e-12)[0]
        scales = np.linalg.norm(coefficients[:d], axis=0) + 1e-2 * np.abs(coefficients).max(axis=0) + 1e-300

        def predict_constraint_slacks(z: FloatArray) -> FloatArray:
            return -((table[0] + compute_terms(z) @ coefficients) / scales)[1:]

        solution = optimize.minimize(
            lambda z: compute_terms(z) @ coefficients[:, 0] / scales[0],
            np.zeros(d),
            method="SLSQP",
            bounds=((np.array([0, 1]) - center[is_free, None]) / self.radius).clip(-1, 1),
            constraints=[{"type": "ineq", "fun": predict_constraint_slacks}] * context.has_constraints,
            options={"ftol": 1e-12, "maxiter": 30},
        )
        if not np.abs(Z - solution.x).max(axis=1).min() > 1e-6:  # also if it is NaN
            return None
        center[is_free] += self.radius * solution.x
        return center


def _propose_point(context: SolverContext, pending_points: FloatArray) -> FloatArray:
    rng, indices = context.rng, context.get_known_indices(gp.CONSTANTS.pool_size)
    if context.ranking.best_index is None or len(indices) <= context.d + 1:
        candidates = rng.uniform(0.1, 0.9, (10, context.d))
        distances = cdist(candidates, np.concatenate([context.points(indices), pending_points]))
        return np.asarray(candidates[distances.min(axis=1).argmax()])
    center_index, radius = _select_center(context, indices)
    region = StatelessTrustRegion(context, center_index, radius * 2 ** rng.uniform(*LOG2_RADIUS_FACTORS))
    is_quadratic_step = not len(pending_points) and rng.random() < QUADRATIC_STEP_PROBABILITY
    if is_quadratic_step and (point := region.propose_quadratic_step()) is not None:
        return point
    return region.propose_point(pending_points)


def _select_center(context: SolverContext, indices: IntArray) -> tuple[int, float]:
    """Return the best evaluation of an unresolved basin, and the distance to its (d + 2)-th neighbor.

    That distance shrinks as steps fail, like a trust-region radius, and needs no order of the evaluations.
    """
    indices = indices[np.argsort(context.values(indices), kind="stable")][: 2 * gp.CONSTANTS.pool_size]
    indices = np.append(context.best, indices[indices != context.best])
    points, ranks = context.points(indices), np.arange(len(indices), dtype=float)
    radii = np.sort(cdist(points, points, "chebyshev"))[:, min(context.d + 2, len(indices) - 1)]
    min_radius = MIN_RADIUS if context.rng.random() < BEST_CENTER_PROBABILITY else BASIN_RADIUS
    position = 0
    if radii[0] < min_radius:
        scores = compute_nearest_better_distances(points, ranks) / np.sqrt(ranks + 5)
        is_unresolved = (radii > BASIN_RADIUS) & (context.values(indices) < np.inf)
        position = int(np.where(is_unresolved, scores, 0.0).argmax())
    return int(indices[position]), max(float(radii[position]), MIN_RADIUS)
