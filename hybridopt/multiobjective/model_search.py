"""The search of a surrogate for the points of largest predicted hypervolume gain."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.multiobjective import step_kernels
from hybridopt.multiobjective.front_state import MAX_MAGNITUDE, FrontState
from hybridopt.multiobjective.surrogate import ComponentWeights, Surrogate
from hybridopt.multiobjective.trust_regions import TrustRegion, select_sample

GENERATION_COUNT = 4
BASE_OFFSPRING_COUNT = 16  # of each kind, beyond one per requested point
LOG_DAMPING_RANGE = (-4.0, 1.5)
MAX_CONSTRAINT_COUNT = 40  # those nearest to violation are modelled
MAX_OBSTACLE_COUNT = 100  # of failed points, and of pending points
PREDICTED_VIOLATION_TOLERANCE = 1e-3  # as a distance, relative to the trust radius
REPAIR_OVERSHOOT = 0.1  # of an inequality, relative to its violation


class ModelOperator:
    """Proposes points from a surrogate in the regions that `select_region` chooses."""

    def __init__(self, select_region: Callable[[FrontState, IntArray], TrustRegion]) -> None:
        self._select_region, self._weights = select_region, ComponentWeights()

    def __call__(self, state: FrontState, point_count: int) -> FloatArray:
        pool, failed_indices = state.list_pool()
        model = LocalModel(state, self._select_region(state, pool), self._weights)
        return model.search_points(point_count, failed_indices)


def repair_points(state: FrontState, indices: IntArray, weights: ComponentWeights) -> FloatArray:
    """Return a Newton step from each of these infeasible evaluations onto the constraints."""
    sample, sample_radius = select_sample(state, state.list_pool()[0], int(indices[0]))
    return LocalModel(state, TrustRegion(sample, sample_radius, math.inf, 0.0), weights).repair_points(
        indices
    )


class LocalModel:
    """A surrogate of one trust region. Its points z are offsets from the center, in sample radii."""

    def __init__(self, state: FrontState, region: TrustRegion, weights: ComponentWeights) -> None:
        self._state, self._region, sample = state, region, region.sample
        self._center, self._unit = state.coordinates[sample[0]], region.sample_radius
        self._radius, self._min_distance = region.radius / self._unit, region.min_distance / self._unit
        self._lower, self._upper = -self._center / self._unit, (1 - self._center) / self._unit
        self._is_ordered, self._spacing = state.embedding.is_ordered, np.zeros(self._center.size)
        if state.space.is_discrete.any():
            spacing = state.compute_integer_spacing(int(sample[0]))[state.embedding.ordered_axes]
            self._spacing[self._is_ordered] = spacing / self._unit
        self._sample_points = self._to_offsets(state.coordinates[sample])
        constraints = state.archive.constraints[sample]
        self._columns: IntArray = np.zeros(0, dtype=np.int64)
        if constraints.size:
            nearness = constraints[0] / state.constraint_spreads
            self._columns = np.argsort(np.where(state.is_equality, -np.inf, -nearness))[:MAX_CONSTRAINT_COUNT]
            self._columns = self._columns[constraints[:, self._columns].min(axis=0) > -MAX_MAGNITUDE]
            constraints = constraints[:, self._columns]
        self._surrogate = Surrogate(self._sample_points, state.get_objectives(sample), constraints, weights)
        self._m = self._surrogate.objective_count
        self._surrogate.anchor_at_origin(0 if region.is_anchored else self._m)

    def search_points(self, point_count: int, failed_indices: IntArray) -> FloatArray:
        """Evolve a set of points by Newton steps and random steps, and return it in the unit cube.

        Each generation selects the set of largest joint gain, given the points that are being evaluated.
        """
        state, region, surrogate = self._state, self._region, self._surrogate
        pending = self._find_obstacles(state.list_pending_coordinates())
        failed = self._find_obstacles(state.coordinates[failed_indices])
        parents = self._sample_points[:1]
        if point_count > 1:
            is_start = (state.gains[region.sample] > 0) & (
                (self._sample_points**2).sum(axis=1) < self._radius**2
            )
            is_start[0] = True
            parents = self._sample_points[is_start][:point_count]
        for generation in range(GENERATION_COUNT):
            offspring = self._create_offspring(parents, BASE_OFFSPRING_COUNT + point_count, generation == 0)
            candidates = np.concatenate([pending, offspring, parents])
            penalties = np.zeros(len(candidates))
            if self._columns.size:
                penalties[len(pending) :] = self._enforce_constraints(candidates[len(pending) :])
            values, distances = surrogate.predict_outputs(candidates)
            penalties += (distances < self._min_distance) * (1 + self._min_distance - distances)
            if len(failed):
                penalties += cdist(candidates, failed).min(axis=1) < distances
            if region.optimism:
                values[:, : self._m] -= region.optimism * surrogate.residual_deviations * distances[:, None]
            rows = state.front.select_points(
                surrogate.to_objectives(values),
                penalties,
                candidates,
                self._min_distance,
                len(pending),
                point_count,
                region.extension,
            )
            parents = candidates[rows]
        return self._to_cube(parents)

    def repair_points(self, indices: IntArray) -> FloatArray:
        state = self._state
        points = self._to_offsets(state.coordinates[indices])
        excesses = self._surrogate.transform_constraints(state.archive.constraints[indices][:, self._columns])
        excesses += REPAIR_OVERSHOOT * np.maximum(excesses, 0.0) * ~state.is_equality[self._columns]
        self._project_points(points, excesses, self._surrogate.compute_jacobians(points)[:, self._m :])
        return self._to_cube(points)

    def _to_offsets(self, coordinates: FloatArray) -> FloatArray:
        return (coordinates - self._center) / self._unit

    def _to_cube(self, points: FloatArray) -> FloatArray:
        return self._state.embedding.decode_coordinates(self._center + self._unit * points)

    def _find_obstacles(self, coordinates: FloatArray) -> FloatArray:
        """Return the nearest of these points that can affect the trust region."""
        if not len(coordinates):
            return coordinates
        points = self._to_offsets(coordinates)
        norms = np.linalg.norm(points, axis=1)
        nearest = np.argsort(norms)[:MAX_OBSTACLE_COUNT]
        return points[nearest[norms[nearest] < 2 * self._radius]]

    def _create_offspring(self, parents: FloatArray, count: int, is_first: bool) -> FloatArray:
        """Return `count` Newton steps on random weighted sums of the objectives, and as many random steps."""
        state, rng, surrogate, d = self._state, self._state.rng, self._surrogate, self._center.size
        weights = np.exp(1.5 * rng.standard_normal((count, self._m))) * (
            surrogate.slopes / state.front.scales
        )
        newton_points = step_kernels.take_newton_steps(
            parents,
            surrogate.compute_jacobians(parents),
            surrogate.diagonals,
            surrogate.cross_terms,
            weights,
            10 ** rng.uniform(*LOG_DAMPING_RANGE, count) / self._radius,
            self._lower,
            self._upper,
            self._is_ordered,
        )
        lengths = self._radius / math.sqrt(d) * 10 ** rng.uniform(-1.3, 0, (count, 1))
        steps, half = rng.standard_normal((count, d)) * lengths, count // 2
        if is_first:  # along the lines to the sample, which follow the Pareto set
            rows = rng.integers(len(self._sample_points), size=half)
            steps[:half] = self._sample_points[rows] * rng.uniform(-0.5, 1, (half, 1))
            if self._region.optimism:
                is_redrawn = rng.random((half, d)) < 0.2 + rng.random()
                steps[-half:] = is_redrawn * (self._lower + rng.random((half, d)) / self._unit)
        random_points = parents[np.arange(count) % len(parents)] + steps * self._is_ordered
        if self._region.optimism and not self._is_ordered.all():
            coordinates = self._center + self._unit * random_points[::2]
            state.embedding.resample_choices(coordinates, rng)
            random_points[::2] = self._to_offsets(coordinates)
        offspring = np.concatenate([newton_points, random_points])
        step_kernels.confine_points(
            offspring, self._radius, self._lower, self._upper, self._spacing, self._is_ordered
        )
        return offspring

    def _enforce_constraints(self, points: FloatArray) -> FloatArray:
        """Move the points just inside the predicted constraints, and return the distances that remain."""
        surrogate, is_inequality = self._surrogate, ~self._state.is_equality[self._columns]
        margins = self._radius * 10 ** self._state.rng.uniform(-3.0, -1.5) * is_inequality
        for _ in range(2):
            jacobians = surrogate.compute_jacobians(points)[:, self._m :]
            norms = np.linalg.norm(jacobians, axis=2)
            self._project_points(
                points, surrogate.predict_outputs(points)[0][:, self._m :] + margins * norms, jacobians
            )
        distances = np.fmax.reduce(
            surrogate.predict_outputs(points)[0][:, self._m :] / (norms + 1e-9), axis=1, initial=0.0
        )
        distances = np.maximum(distances - PREDICTED_VIOLATION_TOLERANCE * self._radius, 0.0)
        return distances + np.maximum(
            np.linalg.norm(points * self._is_ordered, axis=1) - 2 * self._radius, 0.0
        )

    def _project_points(self, points: FloatArray, excesses: FloatArray, jacobians: FloatArray) -> None:
        is_continuous = self._is_ordered & (self._spacing == 0)
        step_kernels.project_points(
            points, excesses, jacobians.copy(), self._lower, self._upper, is_continuous
        )
