"""A strictly convex quadratic model on a subspace, accepted only if it predicts further evaluations."""

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.axis_scan import Sampler
from hybridopt.numerics.conjugate_basis import ConjugateBasis, measure_conjugate_basis
from hybridopt.numerics.constants import EPS

MODEL_TOLERANCE = 3e-3  # of a prediction, relative to the second differences
MIN_SIGNAL_TO_NOISE, TARGET_SIGNAL_TO_NOISE = 1e4, 1e6  # of a second difference
MAX_CURVATURE_RATIO = 1e6  # between the second differences along two directions
MAX_RESCALE_COUNT, MAX_RESCALE_FACTOR = 4, 1e3
MAX_CANCELLATION_FACTOR = 3e3  # of the rounding error; a smaller error of the model is taken for rounding
RETRY_STEP_RATIO = 0.02  # after a larger error
CHECK_WEIGHTS = 0.7, -0.4  # of two successive directions in a point that checks the model
FINE_STEP_RATIO, FINE_TOLERANCE = 1e-6, 0.03
MIN_STEP_RATIO = 1e-50
MAX_CURVATURE_CHANGE = 0.1  # relative, along a direction that was conjugate at a nearby point
MAX_RETRY_STEP_RATIO = 0.5
# Of steps from an estimated Hessian. They leave a margin to the limits at which a step is rescaled.
PLANNED_SIGNAL_TO_NOISE, PLANNED_CURVATURE_RATIO, MAX_PLANNED_STRETCH = 3e5, 1e5, 100.0


def measure_convex_model(
    x: FloatArray,
    directions: FloatArray,
    bounds: tuple[FloatArray, FloatArray],
    noise: float,
    known_curvatures: FloatArray | None = None,
) -> Sampler[ConjugateBasis | None]:
    """Return the model of a function that is 0 at x, or None unless it is quadratic and strictly convex.

    The k rows of `directions` are the first steps. It takes about k² / 2 + 4.5 k evaluations within `bounds`.
    With `known_curvatures`, they were conjugate at a nearby point, and 3 k evaluations can confirm that.
    """
    for _ in range(2):
        if (axis_basis := (yield from _measure_directions(x, directions, bounds, noise))) is None:
            return None
        if known_curvatures is not None:
            changes, known_curvatures = np.abs(axis_basis.curvatures / known_curvatures - 1), None
            if changes.max() < MAX_CURVATURE_CHANGE:
                error = yield from _measure_model_error(x, axis_basis)
                if error <= MODEL_TOLERANCE * axis_basis.curvatures.min():
                    return axis_basis
        basis = yield from measure_conjugate_basis(x, 0.0, axis_basis, bounds, is_checked=True)
        if not (curvature := basis.curvatures.min()) > noise / MODEL_TOLERANCE:
            return None
        if (error := (yield from _measure_model_error(x, basis))) <= MODEL_TOLERANCE * curvature:
            return basis
        if error < MAX_CANCELLATION_FACTOR * noise:
            directions, noise = axis_basis.directions, 3 * error
        elif curvature * RETRY_STEP_RATIO**2 > MIN_SIGNAL_TO_NOISE * noise:
            directions = RETRY_STEP_RATIO * axis_basis.directions
        elif (ratio := np.sqrt(3 * MIN_SIGNAL_TO_NOISE * noise / curvature)) < MAX_RETRY_STEP_RATIO:
            directions = ratio * equalize_curvatures(basis)  # as short as the noise allows
        else:
            break
    return None


def _measure_model_error(x: FloatArray, basis: ConjugateBasis) -> Sampler[float]:
    """Each point mixes two directions of equal curvature, which also checks that they are conjugate."""
    units = np.diag(np.sqrt(basis.curvatures.min() / basis.curvatures))
    lengths = CHECK_WEIGHTS[0] * units + CHECK_WEIGHTS[1] * np.roll(units, 1, axis=0)
    return float(np.abs((yield x + lengths @ basis.directions) - basis.predict_changes(lengths)).max())


def precondition_directions(directions: FloatArray, hessian: FloatArray, noise: float) -> FloatArray:
    """Return steps in the same span that are conjugate and well scaled if the estimated `hessian` holds."""
    products = directions @ hessian @ directions.T
    try:
        factor = np.linalg.cholesky(products)
    except np.linalg.LinAlgError:
        return directions
    min_curvature = PLANNED_SIGNAL_TO_NOISE * noise
    max_curvature = PLANNED_CURVATURE_RATIO * max(products.diagonal().min(), min_curvature)
    curvatures = np.minimum(products.diagonal(), (MAX_PLANNED_STRETCH * factor.diagonal()) ** 2)
    curvatures = curvatures.clip(min_curvature, max_curvature)
    steps = np.sqrt(curvatures)[:, None] * np.linalg.solve(factor, directions)
    return steps if np.isfinite(steps).all() else directions


def find_flat_directions(
    x: FloatArray, steps: FloatArray, noise: float, relative_step: float
) -> Sampler[BoolArray]:
    """Return along which steps a sloping function is concave, or linear over 1 / `relative_step` of them."""
    if not len(steps):
        return np.zeros(0, dtype=bool)
    forward, backward = (yield x + np.concatenate([steps, -steps])).reshape(2, -1)
    return forward + backward + 10 * noise < MODEL_TOLERANCE**2 * relative_step * np.abs(forward - backward)


def check_fine_scale(x: FloatArray, basis: ConjugateBasis, noise: float) -> Sampler[bool]:
    """Return whether the model's curvature also holds at a far shorter step, if rounding allows one."""
    step, curvature = equalize_curvatures(basis).sum(axis=0), basis.curvatures.min() * basis.curvatures.size
    resolution = np.max(EPS * np.abs(x / step), where=step != 0, initial=0.0)
    ratio = max(FINE_STEP_RATIO, MIN_SIGNAL_TO_NOISE * resolution, np.sqrt(1e3 * noise / curvature))
    if ratio > FINE_STEP_RATIO**0.5:
        return True
    forward, center, backward = yield x + np.outer([ratio, 0.0, -ratio], step)
    return bool(abs((forward + backward - 2 * center) / (curvature * ratio**2) - 1) < FINE_TOLERANCE)


def poll_finest_scale(x: FloatArray, basis: ConjugateBasis, noise: float) -> Sampler[bool]:
    """Return whether no direction descends from x, at the shortest step that exceeds the noise."""
    ratio = max(np.sqrt(MIN_SIGNAL_TO_NOISE * noise / basis.curvatures.min()), MIN_STEP_RATIO)
    steps = ratio * equalize_curvatures(basis)
    return bool(((yield x + np.concatenate([steps, -steps])) >= 0).all())


def equalize_curvatures(basis: ConjugateBasis) -> FloatArray:
    """Return the directions, each shortened to the least curvature."""
    return np.sqrt(basis.curvatures.min() / basis.curvatures)[:, None] * basis.directions


def _measure_directions(
    x: FloatArray, directions: FloatArray, bounds: tuple[FloatArray, FloatArray], noise: float
) -> Sampler[ConjugateBasis | None]:
    """Rescale the directions until their second differences are similar, and well above the noise."""
    max_steps = np.minimum(x - bounds[0], bounds[1] - x) / 2
    directions, factors = directions.copy(), np.ones(len(directions))
    slopes, curvatures, pending = np.zeros(len(directions)), np.zeros(len(directions)), factors > 0
    for _ in range(MAX_RESCALE_COUNT):
        limits = np.min(max_steps / np.abs(directions), axis=1, where=directions != 0, initial=np.inf)
        if (limits[pending] < np.minimum(factors[pending], 2.0) / 1.5).any():
            return None
        directions[pending] *= np.minimum(factors, limits)[pending, None]
        steps = directions[pending]
        forward, backward = (yield x + np.concatenate([steps, -steps])).reshape(2, -1)
        slopes[pending], curvatures[pending] = (forward - backward) / 2, forward + backward
        if not (np.isfinite(curvatures).all() and curvatures.min() >= -MIN_SIGNAL_TO_NOISE * noise):
            return None
        target = TARGET_SIGNAL_TO_NOISE * noise
        if not (pending := curvatures <= MIN_SIGNAL_TO_NOISE * noise).any():
            target = max(target, curvatures.min())
            if not (pending := curvatures > MAX_CURVATURE_RATIO * target).any():
                return ConjugateBasis(directions, slopes, curvatures)
        factors = np.fmin(np.sqrt(target / np.abs(curvatures)), MAX_RESCALE_FACTOR)
    return None
