"""Bound-constrained L-BFGS from many starting points in lockstep, for ela_local.

One call of SciPy's L-BFGS-B per starting point has more overhead than a cheap objective. The memory size,
line search conditions and stopping rule are those of R's L-BFGS-B. Where L-BFGS-B computes a Cauchy point,
this implementation fixes the variables at active bounds and projects the step. Algorithm and equation
numbers refer to Nocedal and Wright (2006).
"""

from collections.abc import Callable

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray

MEMORY_SIZE, MAX_ITERATIONS, MAX_LINE_SEARCH_STEPS = 5, 100, 20
RELATIVE_TOLERANCE = 1e7 * np.finfo(float).eps
WOLFE_C1, WOLFE_C2, MIN_BRACKET_WIDTH = 1e-3, 0.9, 0.1  # the width is relative to the step size

# Maps points, (n, d), to their values and gradients.
ValueAndGradient = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


def run_lbfgs(
    evaluate: ValueAndGradient, starts: FloatArray, upper_bound: float
) -> tuple[FloatArray, IntArray]:
    """Minimize in [0, upper_bound]^d from each start. Return the solutions and the evaluation counts."""
    solutions, evaluation_counts = starts.copy(), np.ones(len(starts), dtype=np.int64)
    active, x, (f, g) = np.arange(len(starts)), starts, evaluate(starts)
    S, Y = np.zeros((2, 0, *x.shape))  # the most recent steps and gradient differences
    for iteration in range(MAX_ITERATIONS):
        p = _compute_directions(x, g, S, Y, upper_bound)
        max_steps = np.where(p != 0, (upper_bound * (p > 0) - x) / p, np.inf).min(axis=1)
        t, new_f, new_g, trial_counts = _run_line_searches(
            evaluate, x, f, g, p, max_steps if iteration else np.ones(len(x))
        )
        solutions[active] = new_x = (x + t[:, None] * p).clip(0, upper_bound)
        evaluation_counts[active] += trial_counts
        is_running = ~_is_negligible(f - new_f, f)
        if not is_running.any():
            break
        S = np.concatenate([S[1 - MEMORY_SIZE :], [new_x - x]])[:, is_running]
        Y = np.concatenate([Y[1 - MEMORY_SIZE :], [new_g - g]])[:, is_running]
        active, x, f, g = active[is_running], new_x[is_running], new_f[is_running], new_g[is_running]
    return solutions, evaluation_counts


def _compute_directions(
    x: FloatArray, g: FloatArray, S: FloatArray, Y: FloatArray, upper_bound: float
) -> FloatArray:
    """Apply the two-loop recursion (algorithm 7.4) to the free variables, and project onto the bounds."""
    is_free = np.where(g > 0, x > 0, x < upper_bound)
    q, S, Y = g * is_free, S * is_free, Y * is_free
    sy, yy = np.vecdot(S, Y), np.vecdot(Y, Y)
    has_positive_curvature = sy > 1e-16 * yy
    rho, alpha, gamma = np.where(has_positive_curvature, 1 / sy, 0), np.empty_like(sy), np.ones(len(x))
    for k in reversed(range(len(S))):
        alpha[k] = rho[k] * np.vecdot(S[k], q)
        q -= alpha[k, :, None] * Y[k]
    for k in range(len(S)):
        np.divide(sy[k], yy[k], out=gamma, where=has_positive_curvature[k])
    q *= gamma[:, None]
    for k in range(len(S)):
        q += (alpha[k] - rho[k] * np.vecdot(Y[k], q))[:, None] * S[k]
    p, steepest = ((x - step).clip(0, upper_bound) - x for step in (q, gamma[:, None] * g))
    # Use steepest descent where the projection makes the step nearly orthogonal to the gradient.
    required_slope = 0.1 * np.vecdot(steepest, g) * ((q > x) | (q < x - upper_bound)).any(axis=1)
    return np.where((np.vecdot(p, g) < required_slope)[:, None], p, steepest)


def _run_line_searches(
    evaluate: ValueAndGradient,
    x: FloatArray,
    f: FloatArray,
    g: FloatArray,
    p: FloatArray,
    max_steps: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, IntArray]:
    """Run algorithms 3.5 and 3.6. Return step sizes, values, gradients and trial counts."""
    slope, trial_counts, g = np.vecdot(g, p), np.zeros(len(x), dtype=np.int64), g.copy()
    # Bracket endpoints, as (step size, value, slope). `opposite` is infinite until a minimum is bracketed.
    best, opposite = np.array([np.zeros(len(x)), f, slope]), np.full((3, len(x)), np.inf)
    active = np.flatnonzero(slope < 0)
    t = np.ones(active.size)
    for _ in range(MAX_LINE_SEARCH_STEPS):
        if not active.size:
            break
        values, gradients = evaluate(x[active] + t[:, None] * p[active])
        trial_counts[active] += 1
        trial, a, b = (
            np.array([t, values, np.vecdot(gradients, p[active])]),
            best[:, active],
            opposite[:, active],
        )
        is_improved = (values <= f[active] + WOLFE_C1 * t * slope[active]) & (values < a[1])
        has_overshot = trial[2] * (b[0] - a[0]) >= 0
        a, b = np.where(is_improved, trial, a), np.where(is_improved, np.where(has_overshot, a, b), trial)
        best[:, active], opposite[:, active], g[active[is_improved]] = a, b, gradients[is_improved]
        is_bracketed = b[0] < np.inf
        is_done = is_improved & (abs(trial[2]) <= -WOLFE_C2 * slope[active])
        largest_step = np.maximum(a[0], b[0])
        is_narrow = (abs(b[0] - a[0]) <= MIN_BRACKET_WIDTH * largest_step) | _is_negligible(
            -slope[active] * largest_step, f[active]
        )
        is_done |= np.where(is_bracketed, is_narrow, t >= max_steps[active])
        t = np.where(is_bracketed, _interpolate_cubic(a, b), np.minimum(5 * t, max_steps[active]))[~is_done]
        active = active[~is_done]
    return best[0], best[1], g, trial_counts


def _interpolate_cubic(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the minimizer of the cubic interpolant (equation 3.59), at most 66% of the way from a to b."""
    width = b[0] - a[0]
    d1 = a[2] + b[2] - 3 * (b[1] - a[1]) / width
    d2 = np.sign(width) * np.sqrt(d1 * d1 - a[2] * b[2])
    fraction = 1 - (b[2] + d2 - d1) / (b[2] - a[2] + 2 * d2)
    return a[0] + width * np.where(fraction > 0, np.minimum(fraction, 0.66), 0.5)


def _is_negligible(decrease: FloatArray, f: FloatArray) -> BoolArray:
    return decrease <= RELATIVE_TOLERANCE * np.maximum(abs(f), 1)
