"""A quasi-Newton search in which BFGS models in linear and in logarithmic coordinates compete."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hybridopt._utils.jit import defer_compilation, sliced_range
from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.transforms import AsinhTransform, create_log_transform
from hybridopt.numerics.bfgs_model import BfgsModel
from hybridopt.numerics.finite_differences import CENTRAL_DIFFERENCE_THRESHOLD
from hybridopt.numerics.line_search import LineSearch
from hybridopt.numerics.tolerances import compute_value_scale, compute_value_tolerance
from hybridopt.portfolio.context import MAX_INITIAL_LOCAL_STEP, MAX_LOCAL_STEP, Search, SolverContext
from hybridopt.portfolio.local import gradient_estimator
from hybridopt.portfolio.local.gradient_estimator import GradientEstimator


@dataclass(frozen=True)
class QuasiNewtonConstants:
    """Empirical values. Lengths are in the unit cube."""

    log_transform_strength: float = 1000.0
    comparison_intervals: tuple[int, ...] = (0, 1, 2, 3, 4)  # iterations, by the number of consecutive wins
    confirming_win_count: int = 2
    trajectory_length: int = 8
    # With an exact gradient, an iteration costs one evaluation, as does a comparison or a refinement.
    min_limited_memory_dimension: int = 6
    exact_comparison_intervals: tuple[int, ...] = (1, 4, 16, 64)  # by the number of consecutive wins
    min_exact_refinement_gain: float = 2.0  # relative to the line search's reduction so far
    # Steps
    max_initial_step: float = 0.3
    max_step: float = 0.5
    max_reduction_growth: float = 6.0  # of the predicted reduction over the last two actual ones
    batch_step_factors: tuple[float, ...] = (1.0, 0.5, 2.0, 0.2, 0.7, 1.4, 0.05, 4.0)  # one per worker
    min_speculative_reduction: float = 0.3  # of a step whose differences are known, relative to the best step
    min_refinement_efficiency: float = 0.4  # reduction per batch, relative to that of a full iteration
    min_step_ratio: float = 0.3  # of a step to the finite-difference step
    settled_integer_count: int = 2  # consecutive steps that change no discrete variable
    # Termination
    noise_factor: float = 100.0  # a reduction below so many noise levels is near the end
    min_early_reduction: float = 1e-9  # relative to |f|; above it, float64 still resolves each slope
    cancellation_tolerance: float = 1e-12  # the relative error that terms which cancel inside f may cause
    convergence_factor: float = 100.0  # the predicted reduction at a minimum, in tolerances
    min_progress_ratio: float = 0.07  # of the latest reductions to the gap to the run's best value
    resolution: float = 1e-15  # relative, of a point
    stalled_resolution: float = 1e-13  # the same, once the finite differences give no further reduction
    settled_step: float = 1e-6  # relative to the point's magnitude, which counts as at least the next
    min_magnitude: float = 0.01
    settled_reduction_factor: float = 100.0  # of that step's square, relative to the sum of all reductions
    # A dominated or stalled search has reached a minimum if its last step and prediction were this small.
    stationary_step: float = 1e-3  # relative, as `settled_step`
    valley_prediction_ratio: float = 0.1
    stationary_reduction: float = 1e-4  # relative to the sum of all reductions
    # f is nonsmooth if enough of the latest steps achieve less than this fraction of their prediction.
    min_agreement: float = 0.04
    min_judged_reduction: float = 1e3  # in errors of f; a smaller prediction says nothing about smoothness
    nonsmooth_window: int = 4
    nonsmooth_step_count: int = 2
    max_blocked_agreement: float = 0.1  # the same fraction, of a step that a failure or a jump of f has cut
    blocked_step_count: int = 2
    max_mean_log_error: float = -0.05  # f is rugged above it


CONSTANTS = QuasiNewtonConstants()


class TerminationReason(Enum):
    CONVERGED = auto()
    STALLED = auto()  # no step reduces f, although the model predicts a reduction
    FLAT = auto()  # the gradient is 0
    DOMINATED = auto()  # too slow to reach the run's best value
    NONSMOOTH = auto()
    RUGGED = auto()


#: Stored selectors refer to these names.
TERMINATION_FEATURES = {
    "converged": TerminationReason.CONVERGED,
    "flat": TerminationReason.FLAT,
    "kinked": TerminationReason.NONSMOOTH,
    "rugged": TerminationReason.RUGGED,
}


class QuasiNewtonSearch:
    """Call `run_iteration` until `termination_reason` is set.

    The point `u` is in the untransformed unit cube. Values are divided by `value_scale`, a power of two.
    """

    def __init__(
        self,
        context: SolverContext,
        index: int,
        max_initial_step: float = CONSTANTS.max_initial_step,
        initial_hessian: FloatArray | None = None,
    ) -> None:
        """`initial_hessian` is that of f in the untransformed unit cube."""
        self._initial_hessian = initial_hessian
        self.context, self._max_initial_step = context, max_initial_step
        self.trajectory: list[tuple[FloatArray, float, FloatArray]] = []  # u, f and g of the first iterates
        self.value_scale = 2.0 ** math.frexp(float(context.values(index)))[1]
        self.set_iterate(index)
        self.gradient_estimator = GradientEstimator(context, self.value_scale)
        self.axes = ~context.space.is_categorical
        self.models: list[BfgsModel] = []  # the winner of the last comparison comes first
        self.reductions: list[float] = []  # of f, per iteration
        self.termination_reason: TerminationReason | None = None
        self.has_exact_gradient = False  # whether the latest gradient came from `jac`
        self.settled_step, self.has_settled = CONSTANTS.settled_step, False
        self._is_poor_step: list[bool] = []  # per step, whether it fell far short of its prediction
        self.jump_height = 0.0  # of f, on the latest line
        self._blocked_step_count = 0  # consecutive
        self._last_step, self._last_prediction = np.zeros(context.d), math.inf
        self._measured_value = math.inf  # f at the last measurement of its noise level
        self._first_index = context.archive.count
        self._consecutive_win_count = 0  # of the first model
        self._iterations_until_comparison = 0
        self._has_discrete, self._settled_count = bool(context.space.is_discrete.any()), 0
        self.has_settled_integers = False  # whether the steps are too short for their coarse differences

    def set_iterate(self, index: int) -> None:
        context = self.context
        self.index, self.u = index, context.region.encode(context.archive.x[index])
        self.f = float(context.values(index)) / self.value_scale
        self._has_current_gradient, self._blocked_step_count = False, 0

    def compute_features(self) -> dict[str, float]:
        reductions = np.array(self.reductions)
        features = {
            name: float(self.termination_reason is reason) for name, reason in TERMINATION_FEATURES.items()
        }
        if self.models and reductions.any():
            curvatures, total = self.models[0].B.diagonal, reductions.sum()
            features["iterations"] = reductions.size / self.context.d
            features["late_gain"] = math.log10(reductions[reductions.size // 2 :].sum() / total + 1e-15)
            features["anisotropy"] = float(np.log10(curvatures.max() / curvatures.min()))
            # Large where the basin is narrow and shallow.
            features["sharpness"] = float(np.log10(np.median(curvatures) / total))
            features["logarithmic"] = float(not self.models[0].transform.is_identity)
            features["improved_on"] = math.log10(self.gap / total + 1e-15)
        return features

    def estimate_hessian(self) -> FloatArray | None:
        """Return that of the better model, by the free variables."""
        if not self.models:
            return None
        widths = self.context.region.compute_slopes(self.context.archive.x[self.index])
        return self.models[0].compute_hessian(widths) * self.value_scale

    def estimate_cube_hessian(self) -> FloatArray | None:
        """Return that of the better model, in the form of `initial_hessian`."""
        return self.models[0].compute_hessian() * self.value_scale if self.models else self._initial_hessian

    @property
    def gap(self) -> float:
        """The difference between f and the run's best value, or 0 if this search evaluated that."""
        return 0.0 if self.has_best_point else self.f - self.context.lowest / self.value_scale

    @property
    def has_best_point(self) -> bool:
        """Whether this search evaluated the run's best point, which may be that of a finite difference."""
        context = self.context
        return context.best == self.index or (
            context.best == context.search_best_index and context.best >= self._first_index
        )

    @property
    def confirmed_transform(self) -> AsinhTransform | None:
        """The transform of a model that has won consecutive comparisons."""
        is_confirmed = self._consecutive_win_count >= CONSTANTS.confirming_win_count
        return self.models[0].transform if is_confirmed else None

    @property
    def smooth_axes(self) -> BoolArray:
        """The axes along which f is neither discrete nor piecewise constant."""
        return self.axes & (self.gradient_estimator.steps < gradient_estimator.CONSTANTS.max_local_step)

    @property
    def flat_axes(self) -> BoolArray:
        """The continuous axes along which each of the first gradients was 0."""
        gradients = np.reshape([g for _, _, g in self.trajectory], (-1, self.context.d))
        return ~(gradients.any(axis=0) | self.context.space.is_discrete)

    @property
    def is_stationary(self) -> bool:
        """Whether the search has ended at a local minimum."""
        if self.termination_reason not in (TerminationReason.DOMINATED, TerminationReason.STALLED):
            return self.termination_reason is TerminationReason.CONVERGED
        # The floor of a narrow valley that descends by the gap gives a prediction of about
        # gap² / total_reduction, while the model still has the curvature across the valley.
        total_reduction, gap = sum(self.reductions), self.gap
        if (
            self.termination_reason is TerminationReason.DOMINATED
            and self._last_prediction * total_reduction > CONSTANTS.valley_prediction_ratio * gap * gap
        ):
            return False
        return (
            self._is_step_short(self._last_step, CONSTANTS.stationary_step)
            and self._last_prediction < CONSTANTS.stationary_reduction * total_reduction
            and not self.is_nonsmooth
            and bool((self.axes | self.flat_axes | self.context.space.is_discrete).all())
        )

    @property
    def is_nonsmooth(self) -> bool:
        return sum(self._is_poor_step[-CONSTANTS.nonsmooth_window :]) >= CONSTANTS.nonsmooth_step_count

    @property
    def is_blocked(self) -> bool:
        """Whether the search is at the edge of a region in which f fails, or jumps to a high value."""
        return self._blocked_step_count >= (1 if self.termination_reason else CONSTANTS.blocked_step_count)

    @property
    def is_rugged(self) -> bool:
        """Whether f has been far from quadratic along the latest steps, for every model."""
        window = 5 + int(0.6 * self.context.d)
        return bool(self.models) and all(
            len(model.log_errors) >= window
            and sum(model.log_errors[-window:]) > CONSTANTS.max_mean_log_error * window
            for model in self.models
        )

    def run_iteration(self) -> Search[None]:
        yield from self._run_step()
        if self._is_noise_measurement_due():
            yield from self._update_noise_level()

    def _update_noise_level(self) -> Search[None]:
        """If it has changed, the latest steps say nothing about f, and the search continues."""
        estimator, self._measured_value = self.gradient_estimator, self.f
        if (yield from estimator.update_noise_level(self.u)):
            if self.has_best_point:
                self.context.set_noise_level(estimator.noise_level * self.value_scale)
            self.termination_reason, self._has_current_gradient, self.has_settled = None, False, False
            self._is_poor_step.clear()
            for model in self.models:
                model.log_errors.clear()

    def _is_noise_measurement_due(self) -> bool:
        """Rounded values give poor steps and slopes of 0. A known level is measured again as f falls."""
        estimator, reason = self.gradient_estimator, self.termination_reason
        if reason is TerminationReason.DOMINATED or (self.has_exact_gradient and not estimator.noise_level):
            return False
        if error := CONSTANTS.noise_factor * estimator.noise_level:
            if self._measured_value - self.f <= error:
                return False
            if reason or self.reductions[-1] < error:
                return True
        elif self._measured_value < math.inf or not (self.reductions and self.has_best_point):
            return False
        if reason:
            return reason is not TerminationReason.CONVERGED
        if self._is_poor_step and self._is_poor_step[-1]:
            return True
        g, is_early = self.models[0].g, self.reductions[-1] > CONSTANTS.min_early_reduction * abs(self.f)
        return bool(is_early and not g.all() and ((g == 0) & self.axes & ~self.flat_axes).any())

    def _run_step(self) -> Search[None]:
        has_axes = np.count_nonzero(self.axes)
        if has_axes and not self._has_current_gradient:
            yield from self._update_models()
        if not (has_axes and np.count_nonzero(self.models[0].g)):
            self.termination_reason = TerminationReason.FLAT
            return
        previous_value, previous_point = self.f, self.u
        predicted_reduction = yield from self._take_step()
        self._last_step, self._last_prediction = self.u - previous_point, predicted_reduction
        self._check_termination(previous_value - self.f, predicted_reduction)
        if self._has_discrete:
            has_moved = self._last_step[self.context.space.is_discrete].any()
            self._settled_count = 0 if has_moved else self._settled_count + 1
            self.has_settled_integers = self._settled_count >= CONSTANTS.settled_integer_count
        self.has_settled = self._is_final_step(previous_point, previous_value - self.f, predicted_reduction)
        if self.has_settled or self._is_rounded_zero():
            self.termination_reason = TerminationReason.CONVERGED

    def _is_rounded_zero(self) -> bool:
        """Return whether f is 0 but for the rounding of the point. Relative tolerances never hold there."""
        is_stalled = self.termination_reason is TerminationReason.STALLED
        resolution = CONSTANTS.stalled_resolution if is_stalled else CONSTANTS.resolution
        return bool(abs(self.f) < self.models[0].hessian_diagonal.dot(np.square(resolution * self.u)))

    def _is_final_step(
        self, previous_point: FloatArray, reduction: float, predicted_reduction: float
    ) -> bool:
        """Return whether a successful step was negligible, in a run that stops on convergence.

        Where the minimum is 0, f keeps falling by large factors long after x has converged. The verification
        then takes a last Newton step.
        """
        if not self.context.options.may_end_after_descent or len(self.reductions) < 2:
            return False
        is_short = self._is_step_short(self.u - previous_point, self.settled_step)
        min_reduction = CONSTANTS.settled_reduction_factor * self.settled_step**2 * sum(self.reductions)
        is_successful = reduction > 0.5 * predicted_reduction
        if self.settled_step > CONSTANTS.settled_step:  # a test follows, after which the search can continue
            is_successful = predicted_reduction < min_reduction
        return bool(is_short and reduction < min_reduction and is_successful and self.has_best_point)

    def _is_step_short(self, step: FloatArray, relative_length: float) -> bool:
        magnitudes = self.context.region.compute_magnitudes(self.u, CONSTANTS.min_magnitude)
        return bool((np.abs(step) < relative_length * magnitudes).all())

    def _update_models(self) -> Search[None]:
        estimator = self.gradient_estimator
        g = yield from estimator.request_exact_gradient(self.index, self.axes)
        self.has_exact_gradient = g is not None
        if g is None:
            curvatures = self.models[0].hessian_diagonal if self.models else None
            g = yield from estimator.estimate_gradient(self.u, self.f, curvatures, self.axes)
        if len(self.trajectory) < CONSTANTS.trajectory_length:
            self.trajectory.append((self.u, self.f, g))
        for model in self.models:
            model.update(self.u, self.f, g, self.axes)
        if not self.models:
            zero_position = self.context.region.zero_position
            transforms = [AsinhTransform(zero_position)]
            log_transform = create_log_transform(zero_position, CONSTANTS.log_transform_strength)
            if not log_transform.is_identity:
                transforms.append(log_transform)
            use_limited_memory = (
                self.has_exact_gradient and self.context.d >= CONSTANTS.min_limited_memory_dimension
            )
            self.models = [
                BfgsModel(transform, self.u, self.f, g, use_limited_memory) for transform in transforms
            ]
            if self._initial_hessian is not None:
                for model in self.models:
                    model.set_hessian(self._initial_hessian / self.value_scale)
        self._has_current_gradient = True

    def _take_step(self) -> Search[float]:
        """Search along the step of the better model. Return its predicted reduction."""
        max_reduction = math.inf
        if self.reductions and self.reductions[-1] > 0:
            max_reduction = CONSTANTS.max_reduction_growth * max(self.reductions[-2:])
        max_step = CONSTANTS.max_step if self.reductions else self._max_initial_step
        if self.context.options.is_local:
            max_step = MAX_LOCAL_STEP if self.reductions else MAX_INITIAL_LOCAL_STEP
        self._iterations_until_comparison -= 1
        lines = [
            SearchLine(self, model, model.compute_step(self.axes, max_reduction, max_step))
            for model in (self.models if self._iterations_until_comparison <= 0 else self.models[:1])
        ]
        if len(lines) > 1:
            for line in lines:
                yield from line.run_search(stop_at_first_reduction=True)
            if lines[1].best_value < lines[0].best_value:
                self.models.reverse()
                lines.reverse()
                self._consecutive_win_count = 0
            intervals = CONSTANTS.comparison_intervals
            if self.has_exact_gradient:
                intervals = CONSTANTS.exact_comparison_intervals
            self._iterations_until_comparison = intervals[
                min(self._consecutive_win_count, len(intervals) - 1)
            ]
            self._consecutive_win_count += 1
        line = lines[0]
        yield from line.run_search()
        self.jump_height = line.jump_height
        self._blocked_step_count = self._blocked_step_count + 1 if self.jump_height else 0
        if line.best_value < self.f:
            self.u, self.f, self.index = line.best_point, line.best_value, line.best_index
            self._has_current_gradient = False
        return -line.slope / 2

    def _check_termination(self, reduction: float, predicted_reduction: float) -> None:
        context, estimator, reductions = self.context, self.gradient_estimator, self.reductions
        reductions.append(reduction)
        total_reduction, gap, window = sum(reductions), self.gap, 3 + context.d // 4
        cancellation_error = CONSTANTS.cancellation_tolerance * compute_value_scale(self.f, total_reduction)
        if len(reductions) > 2:
            error = max(cancellation_error, compute_value_tolerance(self.f))
            min_reduction = (
                CONSTANTS.min_judged_reduction * error + CONSTANTS.cancellation_tolerance * total_reduction
            )
            is_poor = reduction < CONSTANTS.min_agreement * predicted_reduction
            self._is_poor_step.append(is_poor and predicted_reduction > min_reduction)
        tolerance = compute_value_tolerance(self.f, context.options.tolerance)
        tolerance = max(tolerance, estimator.noise_level)
        if not self.has_best_point:
            tolerance = max(tolerance, cancellation_error)
        max_reduction = (
            CENTRAL_DIFFERENCE_THRESHOLD * abs(self.f) + CONSTANTS.noise_factor * estimator.noise_level
        )
        if self.has_best_point and 0 < reduction < max_reduction:
            estimator.use_central_differences = True
        if len(reductions) >= window and sum(reductions[-window:]) < CONSTANTS.min_progress_ratio * gap:
            self.termination_reason = TerminationReason.DOMINATED
        elif reduction > tolerance or (reduction > 0 and len(reductions) > 1 and reductions[-2] > tolerance):
            return
        elif self.smooth_axes.any() and (self.axes != self.smooth_axes).any():
            self.axes = self.smooth_axes  # the discrete and piecewise constant variables have converged
            reductions[-1] = 0.0
        elif gap > 1e3 * tolerance + 10 * sum(reductions[-3:]):
            self.termination_reason = TerminationReason.DOMINATED
        elif not (estimator.use_central_differences or context.has_gradient):
            estimator.use_central_differences, self._has_current_gradient = True, False
            reductions[-1] = 0.0
        elif predicted_reduction < CONSTANTS.convergence_factor * max(tolerance, cancellation_error):
            self.termination_reason = TerminationReason.CONVERGED
        else:
            self.termination_reason = TerminationReason.STALLED


class SearchLine:
    """Evaluates the points of a line search along a model's step p."""

    def __init__(self, search: QuasiNewtonSearch, model: BfgsModel, p: FloatArray) -> None:
        self._search, self._model, self._p = search, model, p
        self.slope, self._is_finished = float(model.g.dot(p)), False
        self._moves_all_axes = np.count_nonzero(p) == p.size
        self.best_point, self.best_value, self.best_index = search.u, search.f, search.index
        estimator = search.gradient_estimator
        ratios = estimator.steps / (np.abs(p) * model.slopes)
        min_step = CONSTANTS.min_step_ratio * float(ratios[ratios.argmin()])
        self._line_search = LineSearch(
            search.f, self.slope, estimator.estimate_value_error(search.f), min_step
        )

    @property
    def jump_height(self) -> float:
        """That of the line search if the step has gained little of its prediction, and else 0."""
        reduction = self._line_search.f[0] - self.best_value
        is_poor = reduction < -CONSTANTS.max_blocked_agreement * self.slope / 2
        return self._line_search.jump_height if is_poor else 0.0

    def run_search(self, stop_at_first_reduction: bool = False) -> Search[None]:
        search, context = self._search, self._search.context
        while not (self._is_finished or (stop_at_first_reduction and self.best_value < search.f)):
            worker_count = context.counters.worker_count
            min_relative_reduction = 0.0
            if search.has_exact_gradient:
                min_relative_reduction = CONSTANTS.min_exact_refinement_gain
            elif search.reductions or len(self._line_search.t) > 1 + worker_count:
                batches_per_iteration = math.ceil((context.d + 1) / worker_count)
                min_relative_reduction = CONSTANTS.min_refinement_efficiency / batches_per_iteration
            if (t := self._line_search.propose_step(min_relative_reduction)) is None:
                return
            self._is_finished = yield from self._evaluate_steps(t, worker_count)

    def _evaluate_steps(self, t: float, worker_count: int) -> Search[bool]:
        """Evaluate step t and multiples of it. Return whether a speculative step has ended the line search.

        A speculative step shares its batch with its own finite differences (Byrd, Schnabel and Shultz 1988),
        so that the next gradient takes one batch less.
        """
        search, model, p, estimator = self._search, self._model, self._p, self._search.gradient_estimator
        difference_count = 0
        if worker_count > 1 and not (search.has_exact_gradient or estimator.use_central_differences):
            difference_count = int(np.count_nonzero(search.axes)) % worker_count
        steps = [t * factor for factor in CONSTANTS.batch_step_factors[: worker_count - difference_count]]
        points = model.transform.invert(_compute_line_points(model.v, p, np.array(steps)))
        if not self._moves_all_axes:
            points = np.where(p == 0, search.u, points)
        if difference_count:
            differences = estimator.plan_gradient(points[0], search.f, model.hessian_diagonal, search.axes)
            points = np.concatenate([points, differences[:difference_count]])
        points, values = yield from estimator.evaluate_points(points)
        step_values = values.tolist()[: len(steps)]
        for step, value in zip(steps, step_values, strict=True):
            self._line_search.add_point(step, value)
        min_reduction = CONSTANTS.min_speculative_reduction * (search.f - min(self._line_search.f))
        is_accepted = difference_count > 0 and search.f - step_values[0] > min_reduction
        position = 0 if is_accepted else step_values.index(min(step_values))
        if is_accepted or step_values[position] < self.best_value:
            self.best_point, self.best_value = points[position], step_values[position]
            self.best_index = int(search.context.rows[position])
        return is_accepted


@defer_compilation()
def _compute_line_points(v: FloatArray, p: FloatArray, steps: FloatArray) -> FloatArray:
    """Return v + t p for each t of `steps`, clipped to the unit cube."""
    points = np.empty((steps.size, v.size))
    for k in range(steps.size):
        for i in sliced_range(v.size):
            points[k, i] = np.minimum(np.maximum(v[i] + steps[k] * p[i], 0.0), 1.0)
    return points
