"""A quadratic surrogate of recent evaluations, which ranks most of a CMA-ES generation (Hansen 2019).

Deviations from that paper: the model is fitted to four transforms of the values, of which the best ranking is
kept; the covariance is adapted to the model's Hessian; and a model that keeps failing is skipped.
"""

import math
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.jit import (
    broadcast_range,
    compute_log,
    count_true,
    defer_compilation,
    sliced_range,
    vectorized_range,
)
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.cma_distribution import CmaDistribution, compute_hessian_map, compute_offsets
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import (
    decompose_symmetric,
    dot,
    matmul,
    solve_positive_definite,
    vecmat,
)
from hybridopt.numerics.quadratic_model import (
    build_design_matrix,
    build_hessian,
    count_terms,
    fit_coefficients,
)
from hybridopt.numerics.reductions import select_smallest
from hybridopt.portfolio.context import Search


@dataclass(frozen=True)
class SurrogateConstants:
    # From Hansen (2019)
    min_kendall_tau: float = 0.85  # between model and f, for the model to rank a generation
    initial_evaluation_fraction: float = 0.02
    min_points_per_term: float = 1.1
    truncation_ratio: float = 0.75
    # Empirical
    max_abandoned_tau: float = 0.4  # below it, further fits to this generation rarely succeed
    min_tau_point_count: int = 10  # the paper has 15
    max_evaluation_fraction: float = 0.8  # beyond it the whole generation is evaluated
    max_skipped_generations: int = 4  # also skipped after f has failed, which the model cannot predict
    max_term_count: int = 250  # a larger model takes longer to fit than most functions take to evaluate
    smoothing_rate: float = 0.1  # of `evaluated_fraction`
    max_adaptation_dimension: int = 40
    max_adaptation_rate: float = 0.5
    min_relative_curvature: float = 0.003


CONSTANTS = SurrogateConstants()
# Compiled kernels read only module-level numbers.
TRANSFORM_COUNT = 4
MAX_REGRESSION_WEIGHT = 20.0  # of the best point, where the worst has 1 (Hansen 2019)
TRANSFORM_PENALTY = 0.0025  # added to the fraction of discordant pairs of a transformed fit


class Surrogate:
    def __init__(
        self,
        distribution: CmaDistribution,
        points: FloatArray,
        values: FloatArray,
        max_full_dimension: int,
        is_enabled: bool = True,
    ) -> None:
        """Start from earlier evaluations, the most relevant last. Unless `is_enabled`, no model is fitted."""
        self.distribution, d = distribution, distribution.d
        term_counts = d + 1, 2 * d + 1, count_terms(d, max_full_dimension)
        self._term_counts = [
            count for count in term_counts if is_enabled and count <= CONSTANTS.max_term_count
        ]
        self._capacity = max(2 * max(self._term_counts, default=0), distribution.population_size, 20)
        self.points, self.values = points[:0], values[:0]
        self._coefficients: FloatArray | None = None
        self.evaluated_fraction = 0.3  # of the points of recent generations
        self._failure_count = 0  # consecutive generations that the model could not rank
        self._generations_to_skip = 0
        self._add_points(points[values < np.inf], values[values < np.inf])

    def score_population(
        self, points: FloatArray, worker_count: int
    ) -> Search[tuple[FloatArray, FloatArray]]:
        """Evaluate in the model's order until it ranks well. Return all scores, and the true values."""
        size = len(points)
        values, is_known = np.zeros(size), np.zeros(size, dtype=bool)
        serial_count = 1 + int(CONSTANTS.initial_evaluation_fraction * size)
        target_count = first_count = max(serial_count, min(worker_count, size))
        evaluated_count, scores = 0, self.predict_scores(points)
        while scores is not None and target_count <= max(
            first_count, CONSTANTS.max_evaluation_fraction * size
        ):
            scores[is_known] = np.inf
            selected = scores.argsort()[: target_count - evaluated_count]
            values[selected] = new_values = yield (new_points := points.take(selected, axis=0))
            is_known[selected], evaluated_count = True, target_count
            self._add_points(new_points, new_values)
            if (scores := self.predict_scores(points)) is None:
                break
            window = max(CONSTANTS.min_tau_point_count, min(int(1.2 * evaluated_count), int(0.75 * size)))
            tau = compute_kendall_tau(self._fitted_values[-window:], self.values[-window:])
            if tau >= CONSTANTS.min_kendall_tau:
                self._failure_count = 0
                # Points that only filled the workers are no evidence against the model.
                self._record_evaluated_fraction((evaluated_count - first_count + serial_count) / size)
                return scores, values[is_known]
            if tau < CONSTANTS.max_abandoned_tau:
                break
            target_count += (target_count + 1) // 2
        new_points = points[is_unknown := ~is_known]
        values[is_unknown] = new_values = (yield new_points) if len(new_points) else values[:0]
        self._record_evaluated_fraction(1.0)
        if evaluated_count:
            self._failure_count += 1
            skipped_count = min(self._failure_count // 2, CONSTANTS.max_skipped_generations)
            self._generations_to_skip = max(self._generations_to_skip, skipped_count)
        else:
            self._generations_to_skip = max(self._generations_to_skip - 1, 0)
        self._add_points(new_points, new_values)
        return values, values

    def compute_minimizer(self) -> FloatArray | None:
        """Return the model's minimizer, or a step against its gradient if it is not convex."""
        if self._coefficients is None:
            return None
        return _minimize_model(self._coefficients, self._center, self._sigma, self._root)

    def compute_adaptation(self, rate: float) -> FloatArray | None:
        """If the largest model ranks well, return the map that adapts the covariance to its Hessian."""
        d = self.distribution.d
        if self._coefficients is None or self._failure_count or d > CONSTANTS.max_adaptation_dimension:
            return None
        if self._coefficients.size < self._term_counts[-1]:
            return None
        rate, min_ratio = min(CONSTANTS.max_adaptation_rate, rate), CONSTANTS.min_relative_curvature
        return _compute_adaptation(self._coefficients, self._root, self._inverse_root, min_ratio, rate)

    def predict_scores(self, points: FloatArray) -> FloatArray | None:
        """Return an increasing function of the predicted values, or None if there is no model."""
        if self._coefficients is None:
            return None
        return _predict_scores(points, self._coefficients, self._center, self._sigma, self._inverse_root)

    def _record_evaluated_fraction(self, fraction: float) -> None:
        self.evaluated_fraction += CONSTANTS.smoothing_rate * (fraction - self.evaluated_fraction)

    def _add_points(self, points: FloatArray, values: FloatArray) -> None:
        if len(values) != 1 or not values[0] < np.inf:
            (kept,) = (values < np.inf).nonzero()
            if len(kept) < len(values):
                self._generations_to_skip = CONSTANTS.max_skipped_generations
            if len(values) <= self.distribution.population_size:  # a generation's best are dropped last
                kept = kept[(-values[kept]).argsort()]
            points, values = points.take(kept, axis=0), values[kept]
        self.points = np.concatenate([self.points, points])[-self._capacity :]
        self.values = np.concatenate([self.values, values])[-self._capacity :]
        self._coefficients = None
        if not self._generations_to_skip:
            self._fit_model()

    def _fit_model(self) -> None:
        distribution, n, points_per_term = self.distribution, len(self.values), CONSTANTS.min_points_per_term
        term_count = max([0] + [count for count in self._term_counts if points_per_term * count <= n])
        if not term_count:
            return
        fitted_count = min(max(int(CONSTANTS.truncation_ratio * n), int(points_per_term * term_count) + 1), n)
        self._center, self._sigma = distribution.mean, distribution.sigma
        self._root, self._inverse_root = distribution.root, distribution.inverse_root
        if fit := _fit_transforms(
            self.points, self.values, self._center, self._sigma, self._inverse_root, term_count, fitted_count
        ):
            self._coefficients, self._fitted_values = fit


def _build_whitened_design(
    points: FloatArray, center: FloatArray, sigma: float, inverse_root: FloatArray, term_count: int
) -> FloatArray:
    return build_design_matrix(matmul(compute_offsets(points, center, sigma), inverse_root), term_count)


@defer_compilation()
def _predict_scores(
    points: FloatArray, coefficients: FloatArray, center: FloatArray, sigma: float, inverse_root: FloatArray
) -> FloatArray:
    return vecmat(
        coefficients, _build_whitened_design(points, center, sigma, inverse_root, coefficients.size)
    )


@defer_compilation()
def _minimize_model(
    coefficients: FloatArray, center: FloatArray, sigma: float, root: FloatArray
) -> FloatArray:
    d = center.size
    z = coefficients[1 : d + 1]
    length = 2 * math.sqrt(d) / np.sqrt(dot(z, z) + TINY)
    if coefficients.size > d + 1:
        newton_step = solve_positive_definite(build_hessian(coefficients, d), z)
        if newton_step is not None:
            z, length = newton_step[:], 1.0  # for numba, a slice is no longer optional
    point = vecmat(z, root)
    for i in sliced_range(d):
        point[i] = center[i] - length * sigma * point[i]
    return point


@defer_compilation()
def _compute_adaptation(
    coefficients: FloatArray, root: FloatArray, inverse_root: FloatArray, min_ratio: float, rate: float
) -> FloatArray | None:
    decomposition = decompose_symmetric(build_hessian(coefficients, len(root)))
    if decomposition is None:
        return None
    curvatures, eigenvectors = decomposition
    min_curvature = min_ratio * max(abs(curvatures[0]), abs(curvatures[-1])) + TINY
    for i in sliced_range(curvatures.size):
        curvatures[i] = np.abs(curvatures[i]) + min_curvature
    return compute_hessian_map(root, inverse_root, curvatures, eigenvectors, rate)


@defer_compilation()
def _fit_transforms(
    points: FloatArray,
    values: FloatArray,
    center: FloatArray,
    sigma: float,
    inverse_root: FloatArray,
    term_count: int,
    fitted_count: int,
) -> tuple[FloatArray, FloatArray] | None:
    """Fit the best `fitted_count` points. Return the best transform's coefficients, and all fitted values."""
    order = select_smallest(values, values.size)
    fitted_order = order[:fitted_count]
    if not values[fitted_order[-1]] > values[order[0]]:
        return None
    design_matrix = _build_whitened_design(points[order], center, sigma, inverse_root, term_count)
    solution = fit_coefficients(_build_weighted_system(design_matrix, values[fitted_order]), term_count)
    if solution is None:
        return None
    coefficients, fitted_values = solution.T, np.empty(values.size)
    sorted_fits = matmul(coefficients, design_matrix)
    k = _select_transform(sorted_fits, fitted_count)
    for i in sliced_range(values.size):
        fitted_values[order[i]] = sorted_fits[k, i]
    return coefficients[k], fitted_values


def _build_weighted_system(design_matrix: FloatArray, values: FloatArray) -> FloatArray:
    """Return the first columns, weighted by rank, with a row for each transform of their increasing `values`.

    The identity, square, square root or logarithm is often nearly quadratic where f is conical or quartic.
    """
    n, term_count = values.size, len(design_matrix)
    value_range = values[n - 1] - values[0]
    median = (values[n // 2] - values[0]) / value_range + 1e-12
    system, weights = np.empty((term_count + TRANSFORM_COUNT, n)), np.empty(n)
    for i in vectorized_range(n):
        weights[i] = weight = MAX_REGRESSION_WEIGHT - (MAX_REGRESSION_WEIGHT - 1) * i / (n - 1)
        y = (values[i] - values[0]) / value_range
        system[term_count, i] = weight * y
        system[term_count + 1, i] = weight * y * (y + median)
        system[term_count + 2, i] = weight * np.sqrt(y + 0.1 * median)
        system[term_count + 3, i] = weight * compute_log(y + 0.3 * median)
    for j in sliced_range(term_count):
        for i in sliced_range(n):
            system[j, i] = weights[i] * design_matrix[j, i]
    return system


def _select_transform(fitted_values: FloatArray, n: int) -> int:
    """Return the row whose first n entries have the fewest inversions. The identity wins a near tie."""
    best_transform, best_score = 0, math.inf
    for k in range(TRANSFORM_COUNT):
        row, inversion_count = fitted_values[k], 0
        for i in vectorized_range(n):
            for j in broadcast_range(i):
                inversion_count += count_true((j < i) & (row[j] > row[i]))
        score = inversion_count / (n * n) + TRANSFORM_PENALTY * (k > 0)
        if score < best_score:
            best_transform, best_score = k, score
    return best_transform


@defer_compilation()
def compute_kendall_tau(a: FloatArray, b: FloatArray) -> float:
    """Return the rank correlation over the pairs that are not tied in b."""
    concordant_count, pair_count = 0, 0
    for i in vectorized_range(a.size):
        for j in broadcast_range(i):
            is_counted = (j < i) & (b[i] != b[j])
            concordant_count += count_true(is_counted & ((a[i] > a[j]) == (b[i] > b[j])))
            pair_count += count_true(is_counted)
    return (2 * concordant_count - pair_count) / max(pair_count, 1)
