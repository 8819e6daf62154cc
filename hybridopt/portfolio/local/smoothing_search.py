"""A trust-region search on a smoothing model, at one evaluation per step.

It starts with a wide region, so it crosses ripples in which a finite-difference descent would end. The region
is an ellipsoid that adapts to the model's curvature, and it shrinks the more slowly the rougher f is. A
quasi-Newton search follows it, for the last digits and for a nonsmooth f.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.jit import count_true, defer_compilation, sliced_range
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.problem import Problem
from hybridopt.numerics.cma_distribution import compute_scale_factors
from hybridopt.numerics.constants import TINY
from hybridopt.numerics.linear_algebra import (
    matmul,
    scale_rows,
    solve_linear_system,
    vecmat,
)
from hybridopt.numerics.reductions import find_max
from hybridopt.numerics.smoothing_model import SmoothingModel, fit_smoothing_model
from hybridopt.numerics.trust_region import minimize_in_ball, restrict_step_to_cube
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local.model_sample import ModelSample
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch


@dataclass(frozen=True)
class SmoothingSearchConstants:
    """Fitted on generated problems. Radii are in the unit cube, and counts are per variable."""

    max_dimension: int = 16  # the time of a fit grows with d ** 6
    initial_radius: float = 0.2  # of the run's first search
    initial_slope_step: float = 1.3  # in radii
    # The model
    points_per_term: float = 1.05  # of a quadratic
    initial_nugget: float = 0.007
    min_nugget: float = 1e-5
    max_nugget: float = 100.0
    nugget_rate: float = 0.4  # the power of the likelihood's update that is applied
    nugget_decay: float = 0.67  # per step, since a smooth f that is not quadratic also raises the nugget
    roughness_scale: float = 0.25  # the nugget's deviation over the nearby heights, at a roughness of 1/2
    transform_margin: float = 2.0  # of the log-likelihood, by which the other transform must lead
    transform_memory: float = 0.7
    # Steps
    optimism: float = 0.35  # posterior deviations that are subtracted from the gradient
    max_gradient_deviation: float = 1.3  # per step length; above it, a failed step is blamed on the sample
    geometry_step: float = 0.5  # of the failed step
    # The trust region
    poor_agreement: float = 0.1  # of the actual to the predicted reduction, as is the next
    good_agreement: float = 0.7
    contraction_factor: float = 0.9  # of the failed step
    contraction_delay: float = 0.7  # failed steps per contraction, at a roughness of 1
    growth_factor: float = 1.8
    max_radius_ratio: float = 6.0  # to the last step
    metric_rate: float = 1.3  # the metric is multiplied by the curvatures to about this power over d ** 1.6
    metric_exponent: float = 1.6
    metric_delay: float = 0.8  # at a roughness of 1
    max_curvature_ratio: float = 4.0
    # Termination
    min_radius: float = 1e-8
    min_rough_radius: float = 1e-3  # at a roughness of 1
    min_relative_gain: float = 5e-4  # of the nearby heights, for an improvement to count
    narrow_radius: float = 0.02  # below it, the search must converge quickly
    convergence_window: float = 8.0
    max_reduction_ratio: float = 0.11
    min_height_ratio: float = 0.3  # of the nearby heights to the gap to the run's best value
    stagnation_limit: float = 20.0
    evaluation_limit: float = 120.0
    max_descent_step: float = 0.05


CONSTANTS = SmoothingSearchConstants()
SPARE_POINT_COUNT, WINDOW_FACTOR = 4, 5  # the fitted points are the nearest of this multiple of recent ones
MAX_NUGGET_FACTOR = 7.0
MAX_NUGGET_POWER, MAX_METRIC_RATE = 3, 0.5  # of a fit that follows several evaluations
MIN_ISOTROPIC_CURVATURE, MIN_STEP_FRACTION, MIN_HESSIAN_RATIO = 1e-9, 1e-4, 0.01


class Fit(NamedTuple):
    model: SmoothingModel
    positions: IntArray  # of its points in the sample
    unit: float  # of its lengths: the radius at the time of the fit
    scale: float  # of its heights


def supports_smoothing(problem: Problem) -> bool:
    """Gradients, residuals and constraints each have a better local search."""
    space = problem.space
    is_ordered = not (space.is_categorical.any() or space.condition_graph)
    has_only_values = not (problem.gradient_source or problem.loss or problem.has_constraints)
    return 1 < space.dimension <= CONSTANTS.max_dimension and is_ordered and has_only_values


class SmoothingSearch:
    """Call `initialize`, then `run`. A step s of the unit ball leads to center + radius * s @ basis."""

    def __init__(self, context: SolverContext, sample: ModelSample, radius: float) -> None:
        self._context, self.sample, d = context, sample, context.d
        self._point_count = int(CONSTANTS.points_per_term * (d + 1) * (d + 2) / 2) + SPARE_POINT_COUNT
        self._radius = self._step_length = radius
        self._basis, self._inverse_basis = np.eye(d), np.eye(d)
        self._curvatures = np.zeros(d)  # of the latest model, along the rows of the basis
        self._curvature_unit = 1.0
        self._nugget, self._nugget_decay = CONSTANTS.initial_nugget, CONSTANTS.nugget_decay
        self._roughness = 0.0  # from 0 where the model interpolates to 1 where f is mostly ripples
        self._typical_height = 0.0  # of the points near the center
        self._has_failed_step = False
        self._evaluations_per_step = 1.0  # concurrent ones are partly redundant
        self._transform_advantage = 0.0  # of the other transform, in log-likelihood
        self._history: list[tuple[float, float, float]] = []  # per fit: radius, roughness, center's value

    @property
    def gap(self) -> float:
        """The difference between its best value and the run's."""
        return self.sample.min_value - self._context.lowest

    def initialize(self) -> Search[None]:
        """Step along each axis, then along the slope, and then to the minimum of an isotropic quadratic."""
        sample, d, rng = self.sample, self._context.d, self._context.rng
        spacing = sample.compute_integer_spacing()
        # The probe's test for groups needs a random order, and unequal lengths that cancel in no sum.
        steps = self._radius * rng.choice([-1, 1], d) * rng.uniform(0.95, 1.05, d)
        for axis, step in zip(rng.permutation(d), steps, strict=True):
            point, step = sample.center.copy(), math.copysign(max(abs(step), spacing[axis]), step)
            point[axis] += step if 0 <= point[axis] + step <= 1 else -step
            yield from sample.evaluate_point(point)
        if (g := self._interpolate_first_points(d)) is None:
            return
        step = CONSTANTS.initial_slope_step * self._radius * g / np.linalg.norm(g)
        yield from sample.evaluate_point((sample.center - step).clip(0.0, 1.0))
        if (minimizer := self._minimize_isotropic_model()) is not None:
            yield from sample.evaluate_point(minimizer)

    def run(self) -> Search[None]:
        d, reference_value = self._context.d, self.sample.min_value
        stagnant_count = narrow_count = evaluation_count = 0
        while evaluation_count < int(CONSTANTS.evaluation_limit * d * self._evaluations_per_step):
            if not (values := (yield from self._run_iteration())):
                return
            value = min(values)
            evaluation_count += len(values)
            stagnant_count += len(values)
            narrow_count += len(values) * (self._radius < CONSTANTS.narrow_radius)
            if reference_value - value > CONSTANTS.min_relative_gain * self._typical_height:
                reference_value, stagnant_count = value, 0
            if (
                self._radius < max(CONSTANTS.min_radius, CONSTANTS.min_rough_radius * self._roughness**2)
                or stagnant_count > CONSTANTS.stagnation_limit * d * self._evaluations_per_step
                or self._is_convergence_slow(narrow_count)
                or 0 < self._typical_height < CONSTANTS.min_height_ratio * self.gap
            ):
                return

    def create_descent(self) -> QuasiNewtonSearch:
        """Return a search from the run's best point, which starts with the model's Hessian."""
        context = self._context
        return QuasiNewtonSearch(
            context, context.best, CONSTANTS.max_descent_step, self.estimate_cube_hessian()
        )

    def estimate_cube_hessian(self) -> FloatArray | None:
        """Return the model's, made positive definite, at the run's best point in the untransformed cube."""
        context, curvatures = self._context, self._curvature_unit * np.abs(self._curvatures)
        if not 0 < curvatures.max() < math.inf:
            return None
        u = context.region.encode(context.archive.x[context.best])
        axes = self._inverse_basis / self.sample.transform.compute_slopes(u)[:, None]
        return (axes * curvatures.clip(min=MIN_HESSIAN_RATIO * curvatures.max())) @ axes.T

    def compute_features(self) -> dict[str, float]:
        if len(self._history) < 3:
            return {}
        radii, roughness, values = np.array(self._history).T
        is_rough, gains = roughness > 0.5, values - values.min()
        features = {
            "steps": radii.size / self._context.d,
            "rough_fraction": is_rough.mean(),
            "final_roughness": roughness[-1],
            "final_radius": np.log10(radii[-1]),
            "largest_ripple": np.log10(radii[is_rough].max(initial=CONSTANTS.min_radius)),
            "smallest_ripple": np.log10(radii[is_rough].min(initial=1.0)),
            "elongation": np.log10(np.linalg.cond(self._basis)),
            "travel": np.abs(self.sample.center - self.sample.points[0]).mean(),
            "logarithmic": not self.sample.transform.is_identity,
        }
        for name, radius in {"wide": 0.05, "medium": 0.005}.items():
            position = np.flatnonzero(radii > radius).max(initial=0)
            features[f"{name}_roughness"] = roughness[position // 2 : position + 1].mean()
            features[f"{name}_remainder"] = np.log10(gains[position] / (gains.max() + TINY) + 1e-9)
        return {name: float(value) for name, value in features.items()}

    def _is_convergence_slow(self, narrow_count: int) -> bool:
        """Compare the reductions of two windows. At a kink they decay far more slowly than at a minimum."""
        window = int((int(CONSTANTS.convergence_window * self._context.d) + 3) * self._evaluations_per_step)
        if narrow_count <= 2 * window:
            return False
        first, middle, last = (self._history[position][2] for position in (-2 * window, -window, -1))
        return middle - last >= CONSTANTS.max_reduction_ratio * (first - middle)

    def _minimize_isotropic_model(self) -> FloatArray | None:
        """Interpolate the first d + 2 points. Return None unless the model is convex."""
        coefficients = self._interpolate_first_points((d := self._context.d) + 1)
        if coefficients is None or not coefficients[d] > -MIN_ISOTROPIC_CURVATURE:
            return None
        step = coefficients[:d] / max(2 * coefficients[d], MIN_ISOTROPIC_CURVATURE)
        return (self.sample.points[0] - step).clip(0.0, 1.0)

    def _interpolate_first_points(self, term_count: int) -> FloatArray | None:
        """Return the slopes, and then the isotropic curvature, up to a factor. None if a point has failed."""
        steps, heights = (
            self.sample.points[1:] - self.sample.points[0],
            self.sample.values[1:] - self.sample.values[0],
        )
        if heights.size != term_count or not 0 < (scale := np.abs(heights).max()) < math.inf:
            return None
        terms = np.column_stack([steps, np.square(steps).sum(axis=1)])
        return solve_linear_system(terms[:, :term_count], heights / scale)

    def _run_iteration(self) -> Search[list[float]]:
        """Evaluate one point. Return the new values: none if there is no model."""
        sample, center_value = self.sample, self.sample.center_value
        if not (fit := self._fit_model(1)):
            return []
        point, prediction = self._select_point(fit)
        self._adapt_region(fit, 1)
        value = yield from sample.evaluate_point(point)
        self._update_radius(value - center_value, None if prediction is None else fit.scale * prediction)
        return [value]

    def _fit_model(self, new_count: int) -> Fit | None:
        """Fit the points near the center, of which `new_count` have arrived since the last fit."""
        sample, d, radius = self.sample, self._context.d, self._radius
        center_value = sample.center_value
        count = self._point_count
        if not (
            neighbors := sample.find_neighbors(self._inverse_basis, radius, count, WINDOW_FACTOR * count)
        ):
            return None
        positions, points, heights, scale, typical_height = neighbors
        if not (model := fit_smoothing_model(points, heights, self._nugget)):
            return None
        self._history += [(radius, self._roughness, center_value)] * new_count
        if heights.size > d + 2:
            if len(self._history) % d < new_count and self._compare_transforms(model, positions, heights):
                return self._fit_model(1)
            self._typical_height = typical_height
            self._update_nugget(model, self._typical_height / scale, new_count)
        return Fit(model, positions, radius, scale)

    def _compare_transforms(self, model: SmoothingModel, positions: IntArray, heights: FloatArray) -> bool:
        """Fit the same points on the other transform. Return whether it has taken over."""
        sample = self.sample
        has_one_transform = sample.transform.is_identity and sample.other_transform.is_identity
        if has_one_transform or self._radius < CONSTANTS.min_rough_radius:
            return False
        ratios = sample.compute_slope_ratios()
        points = sample.convert_points(sample.points[np.append(positions, sample.center_position)])
        offsets = points[:-1] - points[-1]
        other_model = fit_smoothing_model(
            (offsets * ratios) @ self._inverse_basis / self._radius, heights, self._nugget
        )
        if not other_model:
            return False
        advantage = other_model.compute_log_likelihood() - model.compute_log_likelihood()
        self._transform_advantage = CONSTANTS.transform_memory * self._transform_advantage + advantage
        if not (advantage > 0 and self._transform_advantage > CONSTANTS.transform_margin):
            return False
        sample.swap_transforms()
        mean_ratio = math.exp(np.log(ratios).mean())  # the basis keeps its unit determinant
        self._basis, self._inverse_basis = (
            self._basis * (mean_ratio / ratios),
            self._inverse_basis * (ratios / mean_ratio)[:, None],
        )
        self._radius, self._step_length = self._radius / mean_ratio, self._step_length / mean_ratio
        self._transform_advantage = -self._transform_advantage
        return True

    def _update_nugget(self, model: SmoothingModel, typical_height: float, new_count: int) -> None:
        ripple_variance = self._nugget * model.amplitude**2
        self._roughness = ripple_variance / (
            ripple_variance + (CONSTANTS.roughness_scale * typical_height) ** 2 + TINY
        )
        factor = min(max(model.nugget_factor, 1 / MAX_NUGGET_FACTOR), MAX_NUGGET_FACTOR)
        power = min(new_count, MAX_NUGGET_POWER)
        nugget = self._nugget * self._nugget_decay**power * factor ** (power * CONSTANTS.nugget_rate)
        self._nugget = min(max(nugget, CONSTANTS.min_nugget), CONSTANTS.max_nugget)

    def _select_point(self, fit: Fit) -> tuple[FloatArray, float | None]:
        """Return the model's minimizer and its predicted height, or a geometry point and None."""
        model = fit.model
        if self._has_failed_step and not self._contract_region(fit, self._step_length):
            return self._select_geometry_point(model.uncertain_direction), None
        point, s = self._minimize_model(fit, self._radius)
        self._step_length = math.sqrt(s.dot(s)) * fit.unit
        if self._step_length > MIN_STEP_FRACTION * self._radius:
            return point, model.predict_height(s)
        self._radius = self._step_length = 0.3 * self._radius
        return self._select_geometry_point(model.uncertain_direction), None

    def _contract_region(self, fit: Fit, step_length: float) -> bool:
        """Respond to a failed step. Return False if it is blamed on the sample instead."""
        if fit.model.gradient_deviation > CONSTANTS.max_gradient_deviation * step_length / fit.unit:
            return False
        factor = min(max(CONSTANTS.contraction_factor * step_length / self._radius, 0.1), 1.0)
        self._radius *= factor ** (1 / (1 + CONSTANTS.contraction_delay * self._context.d * self._roughness))
        return True

    def _minimize_model(self, fit: Fit, max_length: float) -> tuple[FloatArray, FloatArray]:
        """Return the minimizer within the cube, as a point and as a step in the model's coordinates."""
        model, center, unit = fit.model, self.sample.center, fit.unit
        optimism = CONSTANTS.optimism * model.gradient_deviation * model.amplitude
        radius = max_length / unit
        g, s, point, is_inside = _minimize_in_region(
            model.g,
            model.uncertain_direction,
            optimism,
            model.curvatures,
            model.eigenvectors,
            radius,
            center,
            self._basis,
            unit,
        )
        if not is_inside:
            point = restrict_step_to_cube(s / radius, g, radius * model.H, center, max_length * self._basis)
            s = (point - center).dot(self._inverse_basis) / unit
        return point, s

    def _select_geometry_point(self, direction: FloatArray) -> FloatArray:
        """Where the bounds clip the step, take the sign that keeps more of it."""
        center, step = (
            self.sample.center,
            direction.dot(self._basis) * (CONSTANTS.geometry_step * self._step_length),
        )
        if min(coordinates := (center + step).tolist()) >= 0 and max(coordinates) <= 1:
            return center + step
        self._radius *= 0.8 ** (1 - self._roughness)
        points = (center + np.array([step, -step])).clip(0.0, 1.0)
        return points[np.abs((points - center) @ self._inverse_basis @ direction).argmax()]

    def _adapt_region(self, fit: Fit, new_count: int) -> None:
        """Rotate the basis to the model's eigenvectors, and shorten it where the curvature is high.

        The center moves to the point with the lowest fitted value.
        """
        model, exponent = fit.model, CONSTANTS.metric_exponent
        rate = min(new_count * CONSTANTS.metric_rate / self._context.d**exponent, MAX_METRIC_RATE)
        rate /= 1 + CONSTANTS.metric_delay * self._roughness
        self._basis, self._inverse_basis = _adapt_basis(
            self._basis,
            self._inverse_basis,
            model.curvatures,
            model.eigenvectors,
            CONSTANTS.max_curvature_ratio,
            rate,
        )
        self._curvatures, self._curvature_unit = model.curvatures, fit.scale / fit.unit**2
        if model.fitted_heights[position := model.fitted_heights.argmin()] < 0:
            self.sample.center_position = fit.positions[position]

    def _update_radius(self, height: float, predicted_height: float | None) -> None:
        self._has_failed_step = False
        if predicted_height is not None:
            agreement = height / min(predicted_height, -TINY)
            self._has_failed_step = not agreement > CONSTANTS.poor_agreement
            if agreement > CONSTANTS.good_agreement:
                self._radius = max(self._radius, CONSTANTS.growth_factor * self._step_length)
            self._radius = min(self._radius, CONSTANTS.max_radius_ratio * self._step_length, 1.0)
        if height == math.inf:
            self._radius = self._step_length = 0.6 * self._step_length


@defer_compilation()
def _minimize_in_region(
    g: FloatArray,
    uncertain_direction: FloatArray,
    optimism: float,
    curvatures: FloatArray,
    eigenvectors: FloatArray,
    radius: float,
    center: FloatArray,
    basis: FloatArray,
    unit: float,
) -> tuple[FloatArray, FloatArray, FloatArray, bool]:
    """Return the optimistic gradient, its step in the ball, the new point, and whether it is in the cube."""
    g = g - optimism * uncertain_direction
    s = minimize_in_ball(g, curvatures, eigenvectors, radius)
    point, inside_count = vecmat(s, basis), 0
    for i in sliced_range(s.size):
        point[i] = coordinate = center[i] + point[i] * unit
        inside_count += count_true((coordinate >= 0) & (coordinate <= 1))
    return g, s, point, inside_count == s.size


@defer_compilation()
def _adapt_basis(
    basis: FloatArray,
    inverse_basis: FloatArray,
    curvatures: FloatArray,
    eigenvectors: FloatArray,
    max_curvature_ratio: float,
    rate: float,
) -> tuple[FloatArray, FloatArray]:
    curvatures = np.abs(curvatures)
    min_curvature = find_max(curvatures) / max_curvature_ratio + TINY
    factors = compute_scale_factors(np.maximum(curvatures, min_curvature), rate)
    return (
        matmul(scale_rows(eigenvectors.T, 1 / factors), basis),
        matmul(inverse_basis, scale_rows(eigenvectors.T, factors).T),
    )
