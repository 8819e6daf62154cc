"""Line searches by parabolic interpolation: a local one from a known slope, and a global one."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from hybridopt._utils.jit import defer_compilation
from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.reductions import select_smallest


@dataclass(frozen=True)
class LineSearchConstants:
    """Empirical values. Factors multiply the step length t."""

    max_point_count: int = 14
    max_overshoot: float = 10.0  # a value more reductions than this above the start is not interpolated
    linearity_threshold: float = 1e-4  # of the quadratic to the linear term
    max_extrapolation: float = 4.0
    max_linear_extrapolation: float = 1e3
    max_forward_fraction: float = 0.7  # of the interval to the next point
    max_backward_fraction: float = 0.9
    failure_backtrack_factor: float = 0.25
    max_backtrack_factor: float = 0.5
    min_first_backtrack_factor: float = 0.1  # this and the maximum: Dennis and Schnabel (1983), A6.3.1
    min_backtrack_factor: float = 0.03
    min_quadratic_backtrack_factor: float = 1e-3  # where the fitted exponent is near 2
    max_exponent: float = 6.0
    min_jump_ratio: float = 100.0  # of a jump to the reduction that the slope predicts for t = 1
    max_jump_growth: float = 2.0  # of a jump's height over the longer steps


CONSTANTS = LineSearchConstants()
#: STEP caps f at this multiple of its lower quartile, so that it also divides an interval beside a large
#: value. A centered parabola reaches 16.
CEILING_FACTOR = 20.0


def fit_parabola(
    t: Sequence[float] | FloatArray, f: Sequence[float] | FloatArray, i: int
) -> tuple[float, float]:
    """Return a and b of f(t[i] + s) = f[i] + b s + a s^2 through the points i - 1, i and i + 1."""
    left, right = (f[i] - f[i - 1]) / (t[i] - t[i - 1]), (f[i + 1] - f[i]) / (t[i + 1] - t[i])
    a = (right - left) / (t[i + 1] - t[i - 1])
    return a, left + a * (t[i] - t[i - 1])


class LineSearch:
    """Holds the step lengths `t` in increasing order, from 0, and their values `f` (inf if failed).

    Backtracking ends at a step below `min_step`, or whose predicted reduction is below `noise_level`.
    """

    def __init__(self, value: float, slope: float, noise_level: float = 0.0, min_step: float = 0.0) -> None:
        self.t, self.f = [0.0], [value]
        self.slope, self._noise_level, self._min_step = slope, noise_level, min_step

    def add_point(self, t: float, value: float) -> None:
        if t not in self.t:
            i = bisect(self.t, t)
            self.t.insert(i, t)
            self.f.insert(i, value)

    @property
    def jump_height(self) -> float:
        """Of the steps beyond the best one: inf if they failed, and 0 unless they lie on a high plateau."""
        heights = [value - self.f[0] for value in self.f[self.f.index(min(self.f)) + 1 :]]
        if len(heights) > 1 and heights[-1] <= CONSTANTS.max_jump_growth * heights[0]:
            return heights[0] if heights[0] > -CONSTANTS.min_jump_ratio * self.slope else 0.0
        return math.inf if heights[:1] == [math.inf] else 0.0

    def propose_step(self, min_relative_reduction: float) -> float | None:
        """Return the next t, or None unless it is predicted to add this fraction to the reduction so far."""
        t, f, slope = self.t, self.f, self.slope
        if not slope < 0 or len(t) >= CONSTANTS.max_point_count:
            return None
        if len(t) == 1:
            return 1.0
        i = f.index(min(f))
        if i == 0:
            return self._compute_backtracking_step()
        reduction = f[0] - f[i]
        # Model f at t[i] + s as f[i] + b s + a s^2.
        if len(t) == 2 or (i == 1 and not f[2] - f[0] < CONSTANTS.max_overshoot * reduction):
            a = (f[i] - f[0] - slope * t[i]) / t[i] ** 2
            b = slope + 2 * a * t[i]
        else:
            j = min(i, len(t) - 2)
            if f[j + 1] == f[i] and j == i:
                return None
            a, b = fit_parabola(t, f, j)
            b += 2 * a * (t[i] - t[j])
        if not math.isfinite(a):
            return None
        if i < len(t) - 1:
            max_s = CONSTANTS.max_forward_fraction * (t[i + 1] - t[i])
        elif abs(a) * t[i] < CONSTANTS.linearity_threshold * abs(b):
            max_s = t[i] * CONSTANTS.max_linear_extrapolation
        else:
            max_s = t[i] * CONSTANTS.max_extrapolation
        min_s = CONSTANTS.max_backward_fraction * (t[i - 1] - t[i])
        s = min(max(-b / (2 * a), min_s), max_s) if a > 0 else max_s
        return t[i] + s if -(b + a * s) * s > min_relative_reduction * reduction else None

    def _compute_backtracking_step(self) -> float | None:
        """Minimize f0 + slope t + c t^exponent, fitted to the two shortest steps."""
        t, f, slope = self.t, self.f, self.slope
        if -slope * t[1] < self._noise_level or t[1] < self._min_step or f[1] == f[0]:
            return None
        excess = f[1] - f[0] - slope * t[1]
        if excess == math.inf:
            return t[1] * CONSTANTS.failure_backtrack_factor
        exponent, min_factor = 2.0, CONSTANTS.min_first_backtrack_factor
        if len(t) > 2 and excess < (outer_excess := f[2] - f[0] - slope * t[2]) < math.inf:
            exponent = math.log(outer_excess / excess) / math.log(t[2] / t[1])
            min_factor = CONSTANTS.min_backtrack_factor
            if 1.8 < exponent < 2.2:
                min_factor = CONSTANTS.min_quadratic_backtrack_factor
            exponent = min(max(exponent, 2.0), CONSTANTS.max_exponent)
        factor = (-slope * t[1] / (exponent * excess)) ** (1 / (exponent - 1))
        return t[1] * min(max(factor, min_factor), CONSTANTS.max_backtrack_factor)


def _compute_lower_quartile(t: FloatArray, f: FloatArray) -> float:
    """Return the value below which f lies on a quarter of [0, 1], if it is that of the nearest t."""
    n, length = t.size, 0.0
    for i in select_smallest(f, n):
        length += (1.0 if i == n - 1 else (t[i] + t[i + 1]) / 2) - (0.0 if i == 0 else (t[i - 1] + t[i]) / 2)
        if length >= 0.25:
            return f[i]
    return math.inf


@defer_compilation()
def propose_global_step(
    t: FloatArray, f: FloatArray, tolerance: float, min_interval: float, depth: float, use_parabolas: bool
) -> tuple[float, float]:
    """Return the next point of Brent-STEP in [0, 1], or NaN, and its predicted reduction. The least f is 0.

    That is Brent's step if a parabola through three neighbours predicts a reduction above `tolerance`.
    """
    n = t.size
    proposal, predicted_reduction = math.nan, tolerance
    for i in range(1, n - 1 if use_parabolas else 0):
        if (f[i] <= f[i - 1] or i == 1) and (f[i] <= f[i + 1] or i == n - 2):
            a, b = fit_parabola(t, f, i)
            if not abs(a) < math.inf:
                continue
            s = -b / (2 * a) if a > 0 else -math.copysign(1.0, b)
            s = min(max(s, -t[i]), 1 - t[i])
            reduction = -(f[i] + (b + a * s) * s)
            distance = min(abs(s), abs(t[i] + s - t[i - 1]), abs(t[i] + s - t[i + 1]))
            if reduction > predicted_reduction and distance > min_interval / 2:
                proposal, predicted_reduction = t[i] + s, reduction
    if not math.isnan(proposal):
        return float(proposal), float(predicted_reduction)
    # STEP: bisect the interval in which the least curvature reaches `depth` times the mean of f below 0.
    max_value = 0.0
    for i in range(n):
        if max_value < f[i] < math.inf:
            max_value = f[i]
    ceiling = CEILING_FACTOR * _compute_lower_quartile(t, f)
    if not 0 < ceiling < 2 * max_value:
        ceiling = 2 * max_value
    mean = 0.0
    for i in range(n - 1):
        mean += min(f[i], f[i + 1], max_value, ceiling) * (t[i + 1] - t[i])
    target_depth = depth * mean + tolerance
    min_difficulty = math.inf
    for i in range(-1, n):
        low, high = (0.0 if i < 0 else t[i]), (1.0 if i == n - 1 else t[i + 1])
        left, right = min(f[max(i, 0)], ceiling), min(f[min(i + 1, n - 1)], ceiling)
        difficulty = (math.sqrt(left + target_depth) + math.sqrt(right + target_depth)) / (high - low)
        is_outer = i < 0 or i == n - 1
        if high - low > (min_interval / 2 if is_outer else min_interval) and difficulty < min_difficulty:
            min_difficulty, proposal = difficulty, (low + high) / 2
    return float(proposal), 0.0
