"""Bayesian optimization: evaluate where a Gaussian process has the largest expected improvement.

Steps within a trust region are mixed with global steps over the range of the model's points, as in TREGO
(Diouane et al. 2023), but at random and not in fixed cycles. The model holds only the points nearest to the
center, which bounds its cost and refines its resolution as the search converges.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.numerics.gaussian_process import (
    PRIOR_LOG_TREND_WEIGHT,
    GaussianProcess,
    compute_log_ei,
    maximize_acquisition,
)
from hybridopt.numerics.nearest_better import compute_nearest_better_distances
from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.context import Search, SolverContext


@dataclass(frozen=True)
class BayesianOptimizationConstants:
    """Empirical values. Lengths are in the unit cube."""

    max_full_dimension: int = 40  # above it a search varies a random subset of the variables
    subspace_dimension: int = 10
    pool_size: int = 400  # the model selects from this many earlier points, and as many later ones
    cluster_resolution: float = 1e-3  # of earlier points this close, only the best is used
    max_model_size: int = 120
    candidate_count: int = 100
    min_log_candidate_scale: float = -1.5  # half of the candidates are contracted by up to this power of 10
    global_step_probability: float = 0.6  # in the first half of the budget
    global_mutation_rate: float = 0.6  # of categorical variables, over the square root of their number
    local_mutation_rate: float = 0.3
    # A model of few points has its largest variance on the bounds, and would place most steps there.
    bound_margin: float = 0.1
    initial_radius: float = 0.25
    min_radius: float = 1e-10
    max_radius: float = 0.5
    contraction_rate: float = 0.35  # of the log radius per failed step, over the square root of d
    max_axis_scale: float = 3.5  # the largest factor by which a length scale changes the region's shape
    log_trend_weight: float = PRIOR_LOG_TREND_WEIGHT  # the mean of its prior
    relative_tolerance: float = 1e-3  # of a reduction, to the lower quartile of the model's value differences


CONSTANTS = BayesianOptimizationConstants()
#: For a run with pruning, where most values are estimates: too rough for a narrow or quadratic model.
PRUNING_CONSTANTS = replace(
    CONSTANTS,
    global_step_probability=0.4,
    global_mutation_rate=1.0,
    contraction_rate=0.15,
    log_trend_weight=-5.0,
)


def run_bayesian_optimization(context: SolverContext) -> Search[None]:
    """Run one search. It follows the run's best point, unless a search has already stalled there."""
    stalled_indices = context.memory.setdefault("stalled_indices", set())
    pending_points = context.memory.setdefault("pending_points", {})  # per concurrent search, untransformed
    region = TrustRegion(
        context, _select_restart(context) if context.best in stalled_indices else context.best
    )
    stagnant_count = 0
    while stagnant_count < 10 + 5 * len(region.axes) and region.radius > CONSTANTS.min_radius:
        if context.best not in stalled_indices:
            region.move_center(context.best)
        pending = context.transform.apply(np.array(list(pending_points.values())).reshape(-1, context.d))
        previous_index, point = region.center_index, region.propose_point(pending)
        pending_points[region] = context.transform.invert(point)
        try:
            yield point[None]
        finally:
            del pending_points[region]
        region.record_evaluation(int(context.rows[0]))
        stagnant_count = 0 if region.has_improved_on(previous_index) else stagnant_count + 1
        if region.center_index in stalled_indices:
            break
    stalled_indices.add(region.center_index)


def _select_restart(context: SolverContext) -> int:
    """Return a good evaluation, far from every better one, where no search has started or ended."""
    subset = context.rng.permutation(context.get_known_indices(CONSTANTS.pool_size))[
        : CONSTANTS.pool_size // 2
    ]
    indices = np.union1d(subset, [context.best, *context.optima[:20]])
    indices = indices[np.argsort(context.values(indices), kind="stable")]
    points, start_indices = context.points(indices), context.memory.setdefault("start_indices", [])
    ranks = np.arange(len(indices), dtype=float)  # they break ties of f
    scores = compute_nearest_better_distances(points, ranks) / np.sqrt(ranks + 5)
    is_used = np.isin(indices, [*start_indices, *context.memory["stalled_indices"]])
    scores[is_used | (context.values(indices) == np.inf)] = 0
    start_indices.append(int(indices[scores.argmax()]))
    return start_indices[-1]


class TrustRegion:
    """A trust region around an evaluation, with its Gaussian process."""

    def __init__(self, context: SolverContext, center_index: int) -> None:
        self.context, self.center_index, self.radius = context, center_index, CONSTANTS.initial_radius
        self._constants = PRUNING_CONSTANTS if context.archive.curves else CONSTANTS
        self._uses_all_axes = context.d <= CONSTANTS.max_full_dimension
        self.axes = np.arange(context.d)
        if not self._uses_all_axes:
            self.axes = context.rng.choice(context.d, CONSTANTS.subspace_dimension, replace=False)
        self._is_categorical = context.space.is_categorical[self.axes]
        self._model = GaussianProcess(
            self._is_categorical, context.is_noisy, self._constants.log_trend_weight
        )
        self._model_size = min(25 + 6 * len(self.axes), CONSTANTS.max_model_size)
        self._metric = np.ones(len(self.axes))
        self._is_global_step = False
        self._tolerance = 0.0
        self._pool = self._select_earlier_points() if self._uses_all_axes else np.array([center_index])
        self._pooled_archive_count = context.archive.count

    def move_center(self, index: int) -> None:
        """Move to an evaluation that a concurrent search may have made."""
        if self._uses_all_axes and not (self.context.is_noisy and self._model.fit_count):
            self.center_index = index

    def record_evaluation(self, index: int) -> None:
        context = self.context
        if not self._uses_all_axes:
            self._pool = np.append(self._pool, index)[-2 * CONSTANTS.pool_size :]
        if context.values(index) < context.values(self.center_index):
            step = np.abs(context.points(index) - context.points(self.center_index))[self.axes] * self._metric
            step_length = step[~self._is_categorical].max(initial=0.0)
            self.radius = min(max(self.radius, 2 * step_length), CONSTANTS.max_radius)
            self.center_index = index
        elif not self._is_global_step:
            self.radius *= math.exp(-self._constants.contraction_rate / math.sqrt(len(self.axes)))

    def has_improved_on(self, index: int) -> bool:
        return bool(self.context.values(index) - self.context.values(self.center_index) > self._tolerance)

    def propose_point(self, pending_points: FloatArray) -> FloatArray:
        """Return the next point, given those whose values concurrent searches are waiting for."""
        context, axes, model = self.context, self.axes, self._model
        center = context.points(self.center_index)
        indices, offsets = self._select_model_points(center)
        values = context.values(indices)
        finite_values = values[values < np.inf]
        if len(finite_values) < 3 or finite_values.min() == finite_values.max():
            self._is_global_step = True
            coordinates = context.rng.random((CONSTANTS.candidate_count, len(axes)))
            return self._select_new_point(self._embed_coordinates(center, coordinates), pending_points)
        values = np.minimum(values, finite_values.max())  # a failed point counts as the worst

        spacing = context.compute_integer_spacing(center)[axes]
        ranges = np.maximum(np.ptp(offsets, axis=0), np.maximum(spacing, self.radius))
        model.fit(offsets / ranges, values)
        length_scales = model.length_scales * ranges
        metric = np.exp(np.log(length_scales).mean()) / length_scales
        self._metric = np.clip(metric, 1 / CONSTANTS.max_axis_scale, CONSTANTS.max_axis_scale)
        self._tolerance = (
            CONSTANTS.relative_tolerance * np.sort(np.abs(values - values[0]))[len(indices) // 4]
        )
        denoised_values = model.compute_denoised_values()
        position = denoised_values.argmin() if context.is_noisy else 0
        self.center_index, incumbent = int(indices[position]), denoised_values[position]
        if len(pending_points):
            model.add_pending_points((pending_points - center)[-self._model_size :, axes] / ranges, incumbent)

        is_first_half = context.counters.remaining_budget > context.counters.budget / 2
        self._is_global_step = (
            is_first_half and context.rng.random() < self._constants.global_step_probability
        )
        max_step = ranges if self._is_global_step else np.maximum(self.radius / self._metric, spacing)
        return self._select_new_point(
            self._rank_candidates(center, max_step, ranges, incumbent), pending_points
        )

    def _select_earlier_points(self) -> IntArray:
        """Return the known evaluations near the center, nearest last, and only the best of each cluster."""
        context = self.context
        indices = context.get_known_indices(5 * CONSTANTS.pool_size)
        indices = indices[np.argsort(context.values(indices), kind="stable")]
        offsets = context.points(indices) - context.points(self.center_index)
        kept = np.unique(np.rint(offsets / CONSTANTS.cluster_resolution), axis=0, return_index=True)[1]
        return indices[kept[np.argsort((offsets[kept] ** 2).sum(axis=1))[: CONSTANTS.pool_size]]][::-1]

    def _select_model_points(self, center: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the evaluations nearest to the center, which comes first, and their offsets from it."""
        if self._uses_all_axes:
            new_indices = np.arange(self._pooled_archive_count, self.context.archive.count)
            self._pool = np.append(self._pool, new_indices)[-2 * CONSTANTS.pool_size :]
            self._pooled_archive_count = self.context.archive.count
        indices = np.append(self.center_index, self._pool[self._pool != self.center_index])
        offsets = (self.context.points(indices) - center)[:, self.axes]
        scaled_offsets = np.where(self._is_categorical, 0.5 * (offsets != 0), offsets) * self._metric
        nearest = np.argsort((scaled_offsets * scaled_offsets).sum(axis=1), kind="stable")[: self._model_size]
        return indices[nearest], offsets[nearest]

    def _rank_candidates(
        self, center: FloatArray, max_step: FloatArray, ranges: FloatArray, incumbent: float
    ) -> FloatArray:
        """Return points within `max_step` of the center, in decreasing order of expected improvement."""
        rng, posterior, origin = self.context.rng, self._model.posterior, center[self.axes]
        is_categorical, is_discrete = self._is_categorical, self.context.space.is_discrete[self.axes]
        margin = CONSTANTS.bound_margin * (len(self._model.y) < self._model_size)
        lower = np.maximum(origin - max_step, margin * (origin > 2 * margin))
        upper = np.minimum(origin + max_step, 1 - margin * (origin < 1 - 2 * margin))
        shape = CONSTANTS.candidate_count, len(origin)
        steps = rng.uniform(lower, upper, shape) - origin
        steps[::2] *= 10 ** rng.uniform(CONSTANTS.min_log_candidate_scale, 0, (shape[0] // 2, 1))
        if is_categorical.any():
            constants = self._constants
            rate = constants.global_mutation_rate if self._is_global_step else constants.local_mutation_rate
            is_mutated = rng.random(shape) < rate / is_categorical.sum() ** 0.5
            steps = np.where(is_categorical, is_mutated * (rng.random(shape) - origin), steps)

        def normalize_points(points: FloatArray) -> FloatArray:
            return np.ascontiguousarray((points - center)[:, self.axes] / ranges)

        points = self._embed_coordinates(center, origin + steps)
        scores = compute_log_ei(z := normalize_points(points), posterior, incumbent)
        best_z = z[scores.argmax()]
        # Integers are first relaxed. Once rounded they are fixed, and the rest is optimized again.
        point = points[scores.argmax()][None]
        for is_fixed in (is_categorical, is_discrete)[: 1 + (is_discrete != is_categorical).any()]:
            is_fixed = is_fixed | ~self._find_active_axes(point[0])
            lower_z = np.where(is_fixed, best_z, (lower - origin) / ranges)
            upper_z = np.where(is_fixed, best_z, (upper - origin) / ranges)
            best_z = maximize_acquisition(best_z, lower_z, upper_z, posterior, incumbent)
            point = self._embed_coordinates(center, origin + ranges * best_z[None])
            best_z = normalize_points(point)[0]
        scores = np.append(compute_log_ei(best_z[None], posterior, incumbent), scores)
        return np.concatenate([point, points])[np.argsort(-scores, kind="stable")]

    def _embed_coordinates(self, center: FloatArray, coordinates: FloatArray) -> FloatArray:
        """Return copies of the center with these coordinates along `axes`, as they would be evaluated."""
        space, region, transform = self.context.space, self.context.region, self.context.transform
        points = np.repeat(center[None], len(coordinates), axis=0)
        points[:, self.axes] = coordinates
        if not (space.is_discrete.any() or space.condition_graph):
            return points
        x = region.decode(transform.invert(points))
        is_replaced = space.is_discrete | ~space.find_active(x)[:, space.free_indices]
        return np.where(is_replaced, transform.apply(region.encode(space.canonicalize_points(x))), points)

    def _decode_points(self, points: FloatArray) -> FloatArray:
        context = self.context
        return context.space.canonicalize_points(context.region.decode(context.transform.invert(points)))

    def _find_active_axes(self, point: FloatArray) -> BoolArray:
        space = self.context.space
        if not space.condition_graph:
            return np.ones(len(self.axes), dtype=bool)
        return space.find_active(self._decode_points(point[None])[0])[space.free_indices[self.axes]]

    def _select_new_point(self, points: FloatArray, pending_points: FloatArray) -> FloatArray:
        """Return the first point that is neither evaluated nor pending, or else a random one."""
        context = self.context
        for point, x in zip(points, self._decode_points(points), strict=True):
            if (
                context.archive.find_index(x.tobytes()) is None
                and not (np.abs(pending_points - point).max(axis=1) < 1e-12).any()
            ):
                return point
        return self._embed_coordinates(points[0], context.rng.random((1, len(self.axes))))[0]


SPEC = SolverSpec(
    "gp", run_bayesian_optimization, default_weight=3.0, constrained_weight=3.0, requires_small_budget=True
)
