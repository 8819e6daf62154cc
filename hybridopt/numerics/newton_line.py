"""The line search along the Newton step of a measured quadratic model."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.axis_scan import Sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis

STEP_FACTOR, MAX_STEP_COUNT = 4.0, 8
MIN_RELATIVE_MOVE = 1e-7  # of a variable's scale; a smaller correction confirms the point
MIN_GAIN_TO_NOISE = 100.0


def search_newton_line(x: FloatArray, value: float, basis: ConjugateBasis, noise: float) -> Sampler[None]:
    """Try the Newton step. Lengthen it while that gains, or else shorten it until it gains."""
    step = basis.compute_newton_step()
    predicted_gain = float(np.sum(basis.slopes**2 / np.abs(basis.curvatures)))
    if not (np.isfinite(step).all() and predicted_gain > noise):
        return
    (best_value,) = yield (x + step)[None]
    if abs(best_value - value) <= MIN_GAIN_TO_NOISE * noise:
        return
    is_descent, min_steps = best_value < value, MIN_RELATIVE_MOVE * np.abs(basis.directions).max(axis=0)
    for _ in range(MAX_STEP_COUNT):
        step = step * STEP_FACTOR if is_descent else step / STEP_FACTOR
        if not is_descent and (np.abs(step) < min_steps).all():
            return
        (trial_value,) = yield (x + step)[None]
        if (trial_value >= best_value) if is_descent else (trial_value < value):
            return
        best_value = trial_value
