"""Polls for a descent that need no strict convexity, and so apply at a singular or flat minimum.

Each samples a function that is 0 at x. The caller clips the points to the bounds.
"""

import itertools

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.axis_scan import Sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis, measure_conjugate_basis

MIN_RISE, TARGET_RISE, MAX_RISE = 30.0, 1e3, 1e4  # of a second difference, in tolerances
MIN_STEP_RATIO = 1e-4  # between successive step sizes
MAX_LEVEL_COUNT = 12
SMOOTHNESS_FACTOR = 4.0  # by which a rise may exceed its quadratic extrapolation from the longer step
NEWTON_FRACTIONS = np.array([1.0, 0.4])  # the model of a singular minimum overestimates its distance


def poll_at_all_scales(
    x: FloatArray, directions: FloatArray, bounds: tuple[FloatArray, FloatArray], tolerance: float
) -> Sampler[bool]:
    """Return whether the function is smooth, and above -`tolerance` in the span of the directions.

    Each direction shrinks until its rise nears the tolerance. Their combinations and a Newton step follow.
    """
    steps, changes = directions.copy(), np.zeros((2, len(directions)))
    pending, ratios = np.arange(len(directions)), np.ones(len(directions))
    for level in range(MAX_LEVEL_COUNT):
        trial_steps = ratios[:, None] * steps[pending]
        new_changes = (yield x + np.concatenate([trial_steps, -trial_steps])).reshape(2, -1)
        rises = new_changes.sum(axis=0)
        max_rises = SMOOTHNESS_FACTOR * ratios**2 * changes.sum(axis=0)[pending] + tolerance
        if not (np.isfinite(rises).all() and new_changes.min() >= -tolerance):
            return False
        if level and (rises > max_rises).any():
            return False
        is_kept = (rises > MIN_RISE * tolerance) | (not level)
        steps[pending[is_kept]], changes[:, pending[is_kept]] = trial_steps[is_kept], new_changes[:, is_kept]
        if not (is_steep := rises > MAX_RISE * tolerance).any():
            break
        pending = pending[is_steep]
        ratios = np.maximum(np.sqrt(TARGET_RISE * tolerance / rises[is_steep]), MIN_STEP_RATIO)
    else:
        return False
    is_curved = changes.sum(axis=0) > MIN_RISE * tolerance
    if (basis := (yield from poll_combinations(x, steps, changes, is_curved, bounds, tolerance))) is None:
        return False
    step = basis.compute_newton_step()
    return not step.any() or bool(((yield x + np.outer(NEWTON_FRACTIONS, step)) >= -tolerance).all())


def poll_combinations(
    x: FloatArray,
    steps: FloatArray,
    changes: FloatArray,
    is_curved: BoolArray,
    bounds: tuple[FloatArray, FloatArray],
    tolerance: float,
) -> Sampler[ConjugateBasis | None]:
    """Return a model along the curved steps, or None at a value below -`tolerance`.

    `changes` holds the values at x ± steps, shape (2, k). The other steps, and those that a bound blocks, are
    polled in pairs.
    """
    is_modelled = is_curved & (np.abs(steps) <= np.minimum(x - bounds[0], bounds[1] - x)).all(axis=1)
    forward, backward = changes[:, is_modelled]
    basis = ConjugateBasis(steps[is_modelled], (forward - backward) / 2, forward + backward)
    sampler = measure_conjugate_basis(x, 0.0, basis, bounds, is_checked=True)
    try:
        points = next(sampler)
        while ((values := (yield points)) >= -tolerance).all():
            points = sampler.send(values)
        return None
    except StopIteration as stop:
        basis = stop.value
    # A blocked step points inward here, so that one sign suffices for a pair of them.
    is_outside = ((x + steps < bounds[0]) | (x + steps > bounds[1])).any(axis=1)
    is_blocked = is_outside | ((x - steps < bounds[0]) | (x - steps > bounds[1])).any(axis=1)
    steps = np.where(is_outside[:, None], -steps, steps)
    pairs = [
        steps[i] * (sign if not is_blocked[i] else 1) + steps[j] * (sign if is_blocked[i] else 1)
        for i, j in itertools.combinations(range(len(steps)), 2)
        if not (is_modelled[i] and is_modelled[j])
        for sign in ((1,) if is_blocked[i] and is_blocked[j] else (1, -1))
    ]
    if pairs and not ((yield x + np.array(pairs)) >= -tolerance).all():
        return None
    return basis
