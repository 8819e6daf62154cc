"""The bundle method with constraints, and the test for a kink at which it replaces SQP.

Each constraint has its own cutting planes, and the merit is an exact penalty function.
"""

from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.portfolio.context import Search
from hybridopt.portfolio.local import bundle
from hybridopt.portfolio.local.scaled_sampler import Iterate, ScaledSampler


@dataclass(frozen=True)
class ConstrainedBundleConstants:
    """Empirical values. Lengths are in the unit cube, and the unit of f is its change across that cube."""

    min_difference_step: float = 1e-12
    rounding_step: float = 1e-14  # the least difference step, per unit of |f|
    min_value_scale: float = 0.01  # to which the tolerances are relative, where |f| is smaller
    convergence_tolerance: float = 1e-9  # of the last predicted reduction
    # Kinks
    max_kink_step: float = 0.01  # over a longer one, a smooth function can resemble two planes
    min_slope_change: float = 0.05  # over one step, relative
    min_asymmetry: float = 0.05  # of the tangents' intersection, which bisects the step on a parabola
    max_tangent_error: float = 0.02  # there, relative to the chord's error; a parabola has 0.5


CONSTANTS = ConstrainedBundleConstants()


def detect_kink(
    sampler: ScaledSampler,
    iterates: tuple[Iterate, Iterate],
    jacobians: tuple[FloatArray, FloatArray],
    is_active: BoolArray,
) -> Search[bool]:
    """Return whether an active function follows its two tangents from one iterate to the next.

    If its slope has changed abruptly, this takes one evaluation, where the tangents intersect.
    """
    (start, end), (start_jacobian, J) = iterates, jacobians
    if np.abs(s := end.u - start.u).max() > CONSTANTS.max_kink_step:
        return False
    norms = np.linalg.norm(jacobians, axis=2).max(axis=0)
    is_abrupt = np.linalg.norm(J - start_jacobian, axis=1) > CONSTANTS.min_slope_change * norms
    changes, start_slopes, slopes = end.F - start.F, start_jacobian @ s, J @ s
    fractions = (slopes - changes) / (slopes - start_slopes)
    asymmetries = np.abs(fractions - 0.5)
    is_suspect = is_active & is_abrupt & (asymmetries > CONSTANTS.min_asymmetry) & (asymmetries < 0.5)
    if not is_suspect[i := is_suspect.argmax()]:
        return False
    (trial,) = yield from sampler.evaluate_points((start.u + fractions[i] * s)[None])
    tangent_error = trial.F[i] - start.F[i] - fractions[i] * start_slopes[i]
    chord_error = fractions[i] * (changes[i] - start_slopes[i])
    return bool(abs(tangent_error) < CONSTANTS.max_tangent_error * abs(chord_error))


class ConstrainedBundleSearch(bundle.BundleSearch):
    """Continues SQP along the continuous axes."""

    def __init__(self, sampler: ScaledSampler, start: Iterate) -> None:
        context, self._sampler = sampler.context, sampler
        sampler.use_central_differences = False
        axes, initial_value = ~context.space.is_discrete, start.F[0] + 1.0
        super().__init__(context, start, axes, np.ones(context.d), sampler.scales[0], initial_value)

    def run(self) -> Search[None]:
        """Rounding makes the last subproblems infeasible, so a looser tolerance decides convergence."""
        yield from super().run()
        tolerance = self._compute_tolerance(CONSTANTS.convergence_tolerance)
        self.has_converged = bool(self.planes.predicted_reduction < tolerance and not self.jump_height)

    def _compute_tolerance(self, relative_tolerance: float) -> float:
        min_tolerance = CONSTANTS.min_value_scale * relative_tolerance
        return max(super()._compute_tolerance(relative_tolerance), min_tolerance)

    def _evaluate_point(self, u: FloatArray) -> Search[Iterate]:
        (iterate,) = yield from self._sampler.evaluate_points(u[None])
        return iterate

    def _estimate_jacobian(self, iterate: Iterate, step_length: float) -> Search[FloatArray]:
        self._sampler.max_difference_step = max(
            bundle.CONSTANTS.difference_step_ratio * step_length,
            CONSTANTS.min_difference_step,
            CONSTANTS.rounding_step * abs(iterate.F[0]),
        )
        J = np.tile(np.where(self.axes, np.nan, 0.0), (iterate.F.size, 1))
        return (yield from self._sampler.complete_jacobian(iterate, J, self.B.diagonal())) * self.axes
