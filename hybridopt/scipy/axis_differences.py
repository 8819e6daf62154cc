"""Derivatives along one axis, from finite differences at a geometric sequence of step sizes.

Short steps suffer from rounding and from jitter, such as that of an adaptive ODE solver. Long steps suffer
from truncation. The step size grows until successive estimates agree, so no scale of x or f is assumed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.requests import Requests
from hybridopt.numerics.constants import EPS


@dataclass(frozen=True)
class DifferenceConstants:
    """Errors are relative differences between the estimates at successive step sizes."""

    step_ratio: float = 2 + math.sqrt(5)  # not an integer, at which periodic jitter could alias throughout
    target_error: float = 1e-3  # at which no further step size is tried
    precise_error: float = 1e-6
    small_error: float = 0.01
    max_error: float = 0.1  # of a usable estimate
    max_single_pair_error: float = 0.2  # of a curvature on which no three step sizes agree
    max_level_count: int = 20  # step sizes above the first, and below it
    max_flat_step_factor: float = 100.0  # of the longest step; far along a flat axis, f may overflow
    flat_tolerance: float = 1e3 * EPS  # a relative change of a function that shows no derivative


CONSTANTS = DifferenceConstants()

#: Takes coordinates on the axis, shape (n,). Returns m functions there, shape (n, m), not finite if failed.
type EvaluateAxis = Callable[[FloatArray], Requests[FloatArray]]


class Stencil(NamedTuple):
    """The parabolas through x and two further points."""

    step: float
    side: float  # 0 for x ± step; ±1 for one and two steps in that direction
    slopes: FloatArray  # (m,)
    curvatures: FloatArray
    changes: FloatArray  # the largest of each function, in magnitude


class Curvature(NamedTuple):
    """A second derivative, 0 if it vanishes, and the stencil that resolves it."""

    value: float
    step: float
    side: float
    noise: float = 0.0  # of a second difference


class AxisDifferences:
    """The stencils along one axis, from the shortest step to the longest.

    Parameters
    ----------
    evaluate : EvaluateAxis
    x : float
    values : ndarray of shape (m,)
        The functions at x.
    bounds : (float, float)
        No point lies outside them.
    """

    def __init__(
        self, evaluate: EvaluateAxis, x: float, values: FloatArray, bounds: tuple[float, float]
    ) -> None:
        self._evaluate, self._x, self._values, self._bounds = evaluate, x, values, bounds
        self._stencils: list[Stencil] = []

    def request_points(
        self,
        first_step: float,
        max_step: float,
        level_limit: int,
        components: slice = slice(None),
        needs_curvature: bool = False,
        is_precise: bool = False,
    ) -> Requests[None]:
        """Lengthen the step until the functions in `components` are resolved. If that fails, shorten it.

        The step exceeds `max_step` only while the first of them is flat, or nearly resolved. With
        `needs_curvature`, a slope alone does not resolve a function. `is_precise` lowers the target error.
        At most `level_limit` step sizes are tried.
        """
        stencils, (low, high) = self._stencils, self._bounds
        min_step = 16 * EPS * abs(self._x)
        step = max(first_step, min_step)
        target_error = CONSTANTS.precise_error if is_precise else CONSTANTS.target_error
        while len(stencils) < min(level_limit, CONSTANTS.max_level_count) and step <= (high - low) / 4:
            stencils.append((yield from self._measure_stencil(step)))
            pair_errors = self._compute_errors(needs_curvature)[:, components]
            errors = _combine_pair_errors(pair_errors)
            # A larger error is accepted once longer steps have failed to reduce it.
            is_resolved = (
                (errors < target_error).any(axis=0)
                | (errors[:-1] < np.minimum(errors[-1:], CONSTANTS.small_error)).any(axis=0)
                | (errors[:-3] < errors[-3:].min(axis=0, initial=CONSTANTS.max_error)).any(axis=0)
            )
            if is_resolved.all():
                return
            # Where only rounding shows, the next step size could not resolve anything either.
            is_constant = (stencils[-1].changes <= 4 * EPS * np.abs(self._values))[components].all()
            step *= CONSTANTS.step_ratio ** (2 if is_constant and self._values[components].all() else 1)
            is_nearly_resolved = (pair_errors[-1:, 0] < CONSTANTS.max_single_pair_error).any()
            if step > max_step and not (self._is_flat(stencils[-1])[components][0] or is_nearly_resolved):
                break
            if step > CONSTANTS.max_flat_step_factor * max_step:
                break
        if not stencils:
            return
        is_done = (self._compute_errors(needs_curvature=False) < CONSTANTS.max_single_pair_error).any(axis=0)
        for _ in range(min(level_limit - len(stencils), CONSTANTS.max_level_count)):
            is_done |= self._is_flat(stencils[0])
            if is_done[components].all() or (step := stencils[0].step / CONSTANTS.step_ratio) < min_step:
                return
            stencils.insert(0, (yield from self._measure_stencil(step)))
            errors = _combine_pair_errors(self._compute_errors(needs_curvature))
            is_done |= (errors < CONSTANTS.small_error).any(axis=0)

    def estimate_slopes(self) -> tuple[FloatArray, FloatArray]:
        """Return the first derivatives, by Richardson extrapolation, and bounds on their errors."""
        if len(self._stencils) < 2:
            return np.full(self._values.size, np.nan), np.full(self._values.size, np.nan)
        steps, _, slopes, _, _ = map(np.array, zip(*self._stencils, strict=True))
        differences = slopes[:-1] - slopes[1:]
        extrapolated = slopes[:-1] + differences / (CONSTANTS.step_ratio**2 - 1)
        bounds = np.abs(differences)
        bounds[:-1] = np.fmin(bounds[:-1], np.abs(np.diff(extrapolated, axis=0)))
        bounds += EPS * np.abs(self._values) / steps[:-1, None]
        is_resolved = self._compute_errors(needs_curvature=False) < CONSTANTS.max_error
        is_candidate = np.isfinite(bounds) & (is_resolved | ~is_resolved.any(axis=0))
        best = np.where(is_candidate, bounds, np.inf).argmin(axis=0), np.arange(self._values.size)
        return extrapolated[best], bounds[best]

    def estimate_curvature(self) -> Curvature | None:
        """Return the second derivative of the first function, or None if no two step sizes agree on it."""
        pair_errors = self._compute_errors(needs_curvature=True)[:, 0]
        errors = _combine_pair_errors(pair_errors)
        if errors.min(initial=np.inf) < CONSTANTS.max_error:
            middle = int(errors.clip(min=CONSTANTS.target_error).argmin()) + 1  # the shortest that suffices
            level = middle + int(pair_errors[middle] < CONSTANTS.small_error)
        elif pair_errors.min(initial=np.inf) < CONSTANTS.max_single_pair_error:
            level = int(np.flatnonzero(pair_errors < CONSTANTS.max_single_pair_error)[-1]) + 1
        else:
            return self._detect_zero_curvature()
        stencil = self._stencils[level]
        value = float(stencil.curvatures[0])
        # At the three next shorter steps, the residual of the second difference is mostly noise.
        residuals = [(other.curvatures[0] - value) * other.step**2 for other in self._stencils[:level][-3:]]
        noise = np.fmax.reduce(np.abs(residuals), initial=4 * EPS * abs(self._values[0]))
        return Curvature(value, stencil.step, stencil.side, float(noise))

    def _detect_zero_curvature(self) -> Curvature | None:
        """A constant or linear function has none, nor has one whose curvature shrinks with the step."""
        stencils = [stencil for stencil in self._stencils if math.isfinite(stencil.curvatures[0])]
        if len(stencils) < 3:
            return None
        last, curvatures = stencils[-1], np.abs([stencil.curvatures[0] for stencil in stencils])
        is_linear = curvatures[-1] * last.step**2 <= CONSTANTS.target_error * last.changes[0]
        is_vanishing = curvatures.min() < CONSTANTS.small_error * curvatures[-1]
        return Curvature(0.0, last.step, last.side) if is_linear or is_vanishing else None

    def _measure_stencil(self, step: float) -> Requests[Stencil]:
        """Use central differences, or one-sided ones beside a bound or a failed point."""
        x, (low, high) = self._x, self._bounds
        side = 1.0 if x - step < low else -1.0 if x + step > high else 0.0
        while True:
            coordinates = (x + step * np.array([side, 2 * side] if side else [1.0, -1.0])).clip(low, high)
            changes = (yield from self._evaluate(coordinates)) - self._values
            has_failed = ~np.isfinite(changes).any(axis=1)
            if side or has_failed.sum() != 1:
                break
            side = -1.0 if has_failed[0] else 1.0
        offsets = coordinates - x
        secants = changes / offsets[:, None]
        curvatures = 2 * (secants[0] - secants[1]) / (offsets[0] - offsets[1])
        return Stencil(
            step, side, secants[0] - curvatures * offsets[0] / 2, curvatures, np.abs(changes).max(axis=0)
        )

    def _is_flat(self, stencil: Stencil) -> BoolArray:
        return stencil.changes <= CONSTANTS.flat_tolerance * np.abs(self._values)

    def _compute_errors(self, needs_curvature: bool) -> FloatArray:
        """Return the error of each pair of successive stencils, shape (levels - 1, m); inf if undefined."""
        if len(self._stencils) < 2:
            return np.zeros((0, self._values.size))
        steps, _, slopes, curvatures, _ = map(np.array, zip(*self._stencils, strict=True))
        rounding = EPS * np.abs(self._values) / steps[:-1, None]
        errors = (np.abs(np.diff(curvatures, axis=0)) + rounding / steps[:-1, None]) / np.abs(curvatures[1:])
        if not needs_curvature:
            errors = np.fmin(errors, (np.abs(np.diff(slopes, axis=0)) + rounding) / np.abs(slopes[1:]))
        return np.fmin(errors, np.inf)


def _combine_pair_errors(pair_errors: FloatArray) -> FloatArray:
    """Return the errors of three successive stencils. Under noise, two can agree by chance."""
    return np.maximum(pair_errors[:-1], pair_errors[1:])
