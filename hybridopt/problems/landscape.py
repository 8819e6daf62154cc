"""The result type of the problem families, and the random distributions that they share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, overload

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from hybridopt._utils.typing import BoolArray, FloatArray

type ObjectiveFunction = Callable[[FloatArray], float]


class Landscape(NamedTuple):
    """An objective function with its bounds."""

    fun: ObjectiveFunction
    bounds: FloatArray  # (d, 2)
    x_best: FloatArray | None = None  # the optimum or a near-optimal point, if known


def choose_option[Option](rng: Generator, options: Sequence[Option]) -> Option:
    """Choose one of `options` uniformly, without converting it to a NumPy type."""
    return options[int(rng.integers(len(options)))]


@overload
def sample_log_uniform(rng: Generator, low: float, high: float, size: None = None) -> float: ...
@overload
def sample_log_uniform(rng: Generator, low: float, high: float, size: int) -> FloatArray: ...
def sample_log_uniform(
    rng: Generator, low: float, high: float, size: int | None = None
) -> float | FloatArray:
    """Draw from the log-uniform distribution on [low, high]."""
    return low * (high / low) ** rng.random(size)


def make_bounds(low: float | FloatArray, high: float | FloatArray, d: int) -> FloatArray:
    """Return bounds of shape (d, 2), broadcasting `low` and `high`."""
    return np.column_stack([np.broadcast_to(low, d), np.broadcast_to(high, d)]).astype(float)


def sample_points(rng: Generator, bounds: FloatArray, point_count: int) -> FloatArray:
    """Draw uniform points within `bounds`."""
    return rng.uniform(bounds[:, 0], bounds[:, 1], (point_count, len(bounds)))


def sample_rotation(rng: Generator, d: int) -> FloatArray:
    """Draw a random orthogonal (d, d) matrix."""
    return np.ascontiguousarray(np.linalg.qr(rng.normal(size=(d, d)))[0])


def sample_user_bounds(
    rng: Generator, true_parameters: FloatArray, signed: bool | BoolArray = False
) -> FloatArray:
    """Draw bounds around `true_parameters` in one of four styles that users specify.

    The styles are a narrow interval, a tight or a wide range from zero, and a wide positive range. The last
    three are symmetric around zero for a parameter that is negative or `signed`.
    """
    d, magnitudes = true_parameters.size, np.abs(true_parameters)
    signed = (true_parameters < 0) | signed
    max_width_factor = sample_log_uniform(rng, 5, 1000)
    wide_limits = magnitudes * sample_log_uniform(rng, 3, max_width_factor, d)
    wide_limits = (
        10 ** np.ceil(np.log10(wide_limits)) if max_width_factor < 100 and rng.random() < 0.4 else wide_limits
    )
    tight_limits = magnitudes / rng.uniform(0.08, 0.95, d)
    widths, relative_positions = magnitudes * sample_log_uniform(rng, 0.2, 1.0, d), rng.uniform(0.05, 0.95, d)
    positive_lows = magnitudes / sample_log_uniform(rng, 3, max_width_factor, d)
    candidate_bounds = np.array(
        [
            make_bounds(
                true_parameters - relative_positions * widths,
                true_parameters + (1 - relative_positions) * widths,
                d,
            ),
            make_bounds(np.where(signed, -tight_limits, 0.0), tight_limits, d),
            make_bounds(np.where(signed, -wide_limits, 0.0), wide_limits, d),
            make_bounds(np.where(signed, -wide_limits, positive_lows), wide_limits, d),
        ]
    )
    style_probabilities = [0.15, 0.25, 0.4, 0.2]
    default_style = rng.choice(4, p=style_probabilities)
    style = np.where(
        rng.random(d) < choose_option(rng, [0.0, 0.0, 0.3, 1.0]),
        rng.choice(4, d, p=style_probabilities),
        default_style,
    )
    return candidate_bounds[style, np.arange(d)]


def refine_optimum(fun: ObjectiveFunction, bounds: FloatArray, start: FloatArray) -> Landscape:
    """Return the landscape whose `x_best` is the result of a short local search from `start`."""
    low, high = bounds.T
    scale = np.minimum(np.abs(start) + 1e-6 * (high - low), high - low)
    x_best, best_value = start, fun(start)
    value_scale = abs(best_value) + 1e-12

    def evaluate_with_gradient(step: FloatArray) -> tuple[float, FloatArray]:
        nonlocal x_best, best_value
        x = np.clip(start + scale * step, low, high)
        value = fun(x)
        if not value < 1e100:
            return 1e100, np.zeros(x.size)
        if value < best_value:
            x_best, best_value = x, value
        perturbed_values = np.array([fun(point) for point in x + np.diag(1e-8 * scale)])
        return value / value_scale, np.where(perturbed_values < 1e100, perturbed_values - value, 0.0) / (
            1e-8 * value_scale
        )

    options = {"maxiter": min(40, 300 // start.size), "ftol": 1e-12}
    if np.isfinite(best_value):
        with np.errstate(all="ignore"):
            minimize(evaluate_with_gradient, np.zeros(start.size), jac=True, method="SLSQP", options=options)
    return Landscape(fun, bounds, x_best)


def bind_arguments(function: Callable[..., float], *data: object) -> ObjectiveFunction:
    """Bind the leading arguments of a kernel. Arrays are made contiguous, so one signature is compiled."""
    return partial(function, *(np.ascontiguousarray(a) if isinstance(a, np.ndarray) else a for a in data))
