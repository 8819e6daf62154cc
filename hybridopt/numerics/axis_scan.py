"""A poll of every axis at step sizes that span many decades, and the curvature that it shows."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.constants import EPS

STEP_RATIO = 100.0  # between successive step sizes
MAX_STEP_RATIO = 1e8  # the same, at x = 0 while f is quadratic
MAX_LEVEL_COUNT = 24
CURVATURE_TOLERANCE = 0.3  # relative; within it, two step sizes agree that f is quadratic
MIN_SIGNAL_TO_NOISE = 1e5  # of the second difference at the step of a quadratic model
MIN_RELATIVE_STEP = 1e-6  # below it, an axis along which f is quadratic is not polled further

#: Yields points, shape (n, d), and is sent their n values, inf where f failed.
type Sampler[Returned] = Generator[FloatArray, FloatArray, Returned]


def run_sampler[Request, Returned](
    sampler: Sampler[Returned], evaluate_points: Callable[[FloatArray], Generator[Request, Any, FloatArray]]
) -> Generator[Request, Any, Returned]:
    """Send the sampler the values that `evaluate_points` returns. The requests of that pass through."""
    try:
        points = next(sampler)
        while True:
            points = sampler.send((yield from evaluate_points(points)))
    except StopIteration as stop:
        return stop.value


@dataclass(frozen=True)
class AxisScan:
    """Per axis. The first three arrays are NaN where f was not quadratic at any two successive step sizes."""

    steps: FloatArray  # for a quadratic model: short, yet with a second difference well above the noise
    forward_changes: FloatArray  # f(x + step) - f(x)
    backward_changes: FloatArray
    lengths: FloatArray  # the longest step at which f is still that quadratic, else the best step of the poll
    is_constant: BoolArray  # whether the longest step has left f unchanged


def scan_axes(
    x: FloatArray,
    value: float,
    max_steps: FloatArray,
    min_steps: FloatArray,
    bounds: tuple[FloatArray, FloatArray],
    noise: float,
) -> Sampler[AxisScan]:
    """Evaluate x ± step along each axis, from `max_steps` down to where the change of f is lost in `noise`.

    An axis whose `max_steps` entry is 0 is skipped.
    """
    low, high = bounds
    min_steps = np.maximum(min_steps, 4 * EPS * np.abs(x))
    min_steps = np.maximum(min_steps, max_steps / STEP_RATIO ** (MAX_LEVEL_COUNT - 1))
    steps, is_active = np.maximum(max_steps, min_steps), max_steps > 0
    model = np.full((3, x.size), np.nan)  # the step, and the forward and backward changes
    previous = np.full((3, x.size), np.nan)
    lengths, best_changes = steps.copy(), np.zeros(x.size)
    is_model_final, is_constant = np.zeros((2, x.size), dtype=bool)
    for level in range(MAX_LEVEL_COUNT):
        if not is_active.any():
            break
        steps = (np.abs(x) + steps) - np.abs(x)  # exactly representable on both sides of x
        changes = np.full((2, x.size), np.nan)
        ends = np.clip(x + np.array([[1.0], [-1.0]]) * steps, low, high)
        sides, axes = np.nonzero(is_active & (ends != x))
        points = np.tile(x, (axes.size, 1))
        points[np.arange(axes.size), axes] = ends[sides, axes]
        changes[sides, axes] = (yield points) - value if axes.size else 0.0

        is_better = np.fmin(*changes) < best_changes
        best_changes = np.where(is_better, np.fmin(*changes), best_changes)
        lengths = np.where(is_better & np.isnan(model[0]), steps, lengths)

        is_inside = (low <= x - steps) & (x + steps <= high)
        current = np.where(is_inside, [steps, *changes], np.nan)
        second_difference, previous_difference = current[1] + current[2], previous[1] + previous[2]
        expected_difference = previous_difference * (current[0] / previous[0]) ** 2
        error = np.abs(second_difference - expected_difference)
        is_resolved = expected_difference > 10 * noise
        agrees = is_resolved & (error < CURVATURE_TOLERANCE * expected_difference)
        is_first = agrees & np.isnan(model[0])
        lengths = np.where(is_first, previous[0], lengths)
        model = np.where(is_first, previous, model)
        # Finer structure beneath the first quadratic range, such as jitter, does not replace its model.
        is_model_final |= np.isfinite(model[0]) & ~agrees
        model = np.where(
            agrees & ~is_model_final & (second_difference > MIN_SIGNAL_TO_NOISE * noise), current, model
        )

        is_flat = ~(np.fmax(*np.abs(changes)) > 10 * noise)
        if not level:
            is_constant = is_active & is_flat
        is_settled = agrees & (steps < MIN_RELATIVE_STEP * np.minimum(np.abs(x), 100 * lengths))
        is_active &= ~(is_flat | is_settled | (steps <= min_steps))
        # At 0 the minimum may lie at any smaller scale, where the slope is lost in the rounding of this step.
        noise_ratios = np.sqrt(second_difference / (STEP_RATIO * MIN_SIGNAL_TO_NOISE * noise))
        ratios = np.where(agrees & (x == 0), noise_ratios.clip(STEP_RATIO, MAX_STEP_RATIO), STEP_RATIO)
        previous, steps = current, np.maximum(steps / ratios, min_steps)
    return AxisScan(model[0], model[1], model[2], lengths, is_constant)
