"""The gradient field of two objectives in two variables, after Kerschke and Grimme (2017).

Unlike the paper, directions and steps are relative to the box, so the units of a variable have no effect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt._utils.validation import validate_number
from hybridopt.features.sample import BoxLike, check_bounds, convert_to_floats, make_batch_function

MIN_RESOLUTION, MAX_RESOLUTION = 3, 2000
# These three constants are those of the authors' implementation.
DIFFERENCE_STEP = 1e-6
TERMINAL_NORM = 1e-3
DIAGONAL_THRESHOLD = 2 / 3  # the successor moves along each axis with |v_j| >= this fraction of max |v|


@dataclass(frozen=True, eq=False, repr=False)
class GradientField:
    """A grid of r × r cells. Each array is indexed by the cell's position along x1, then along x2.

    A cell at which a value or a gradient is not finite has NaN in `values`, `gradients` and `heights`.

    Attributes
    ----------
    bounds : (2, 2) array
        The pair (low, high) of each variable.
    points : (r, r, 2) array
        The cell centres.
    values : (r, r, 2) array
        The two objectives.
    gradients : (r, r, 2, 2) array
        The normalized gradient of each objective (third axis) in the unit square; zero where it vanishes.
    directions : (r, r, 2) array
        The descent direction v, which is minus the sum of the normalized gradients; zero if either vanishes.
    heights : (r, r) array
        The sum of ‖v‖ along the cell's path to a terminal cell.
    is_terminal : (r, r) bool array
        Whether ‖v‖ < 1e-3, the successor is outside the grid or not finite, or the cell is on a cycle.
    nfev : int
        The number of evaluated points.
    """

    bounds: FloatArray
    points: FloatArray
    values: FloatArray
    gradients: FloatArray
    directions: FloatArray
    heights: FloatArray
    is_terminal: BoolArray
    nfev: int

    def __repr__(self) -> str:
        return f"<GradientField of {len(self.heights)} × {len(self.heights)} cells>"


def compute_gradient_field(
    fun: Callable[[FloatArray], ArrayLike],
    bounds: BoxLike,
    resolution: int = 200,
    *,
    vectorized: bool = False,
) -> GradientField:
    """Compute the multi-objective descent direction and the path length of each cell of a grid.

    Parameters
    ----------
    fun : callable
        Returns the two objectives, both minimized. It is evaluated at 5 points per cell, within the bounds.
    bounds : two pairs (low, high) or scipy.optimize.Bounds
    resolution : int
        The number of cells per variable, from 3 to 2,000.
    vectorized : bool
        Whether `fun` takes an (n, 2) array and returns an (n, 2) array or a pair of (n,) arrays.

    Returns
    -------
    GradientField

    Examples
    --------
    >>> compute_gradient_field(lambda x: (x @ x, (x - 1) @ (x - 1)), [(-2, 2), (-2, 2)], 20).nfev
    2000
    """
    lower, upper = check_bounds(bounds)
    if lower.size != 2:
        raise ValueError(f"bounds has {lower.size} variables, but a gradient field requires 2")
    if validate_number(resolution, "resolution", MIN_RESOLUTION, MAX_RESOLUTION) % 1:
        raise ValueError(f"resolution must be an integer, got {resolution}")
    resolution, widths = int(resolution), upper - lower
    for index in np.flatnonzero(~(DIFFERENCE_STEP * widths > np.spacing(np.abs([lower, upper]).max(axis=0)))):
        raise ValueError(
            f"the bounds of x{index + 1}, {lower[index]} and {upper[index]}, "
            "are too close for finite differences"
        )
    centers = lower + (np.arange(resolution)[:, None] + 0.5) / resolution * widths
    points = np.stack(np.meshgrid(*centers.T, indexing="ij"), axis=-1)
    values, gradients = _evaluate_grid(fun, vectorized, points, DIFFERENCE_STEP * widths)
    is_finite = np.isfinite(values).all(axis=2) & np.isfinite(gradients).all(axis=(2, 3))
    if not is_finite.any():
        raise ValueError("the objectives are not finite in any cell of the grid")
    values[~is_finite], gradients[~is_finite] = np.nan, np.nan
    norms = np.hypot(gradients[..., :1], gradients[..., 1:])
    gradients /= np.where(norms > 0, norms, 1)
    directions = np.where((norms > 0).all(axis=2), -gradients.sum(axis=2), 0)
    heights, is_terminal = _accumulate_paths(
        _find_successors(directions, is_finite), np.linalg.norm(directions, axis=2).ravel()
    )
    return GradientField(
        np.column_stack([lower, upper]),
        points,
        values,
        gradients,
        directions,
        np.where(is_finite, heights.reshape(is_finite.shape), np.nan),
        is_terminal.reshape(is_finite.shape) & is_finite,
        5 * resolution**2,
    )


def _evaluate_grid(
    fun: Callable[[FloatArray], ArrayLike], vectorized: bool, points: FloatArray, steps: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the values, and the central differences, which are proportional to the unit-square gradients."""

    def evaluate_points(X: FloatArray) -> FloatArray:
        X = X.reshape(-1, 2)
        if vectorized:
            values = convert_to_floats(fun(X.copy()), "the value of fun")
            # No batch has 2 points, so (2, n) is unambiguous, as `return f1, f2` gives.
            values = values.T if values.shape == (2, len(X)) else values
        else:
            values = make_batch_function(fun, False)(X)
        if values.shape != X.shape:
            raise ValueError(
                f"fun must return 2 objectives per point, got the shape {values.shape} for {len(X)} points"
            )
        return values

    # One row of the grid per batch bounds the memory of `fun`, and the evaluations before a shape error.
    values, differences = np.empty(points.shape), np.empty((*points.shape, 2))
    offsets = np.vstack([np.zeros(2), np.diag(steps), -np.diag(steps)])
    for index, row in enumerate(points):
        stencil = row + offsets[:, None]
        stencil_values = evaluate_points(stencil).reshape(stencil.shape)
        step_ratios = (stencil[1:3] - stencil[3:]).sum(axis=2, keepdims=True) / steps[:, None, None]
        with np.errstate(all="ignore"):
            differences[index] = np.moveaxis((stencil_values[1:3] - stencil_values[3:]) / step_ratios, 0, 2)
        values[index] = stencil_values[0]
    return values, differences


def _find_successors(directions: FloatArray, is_finite: BoolArray) -> IntArray:
    """Return the flat index of each cell's successor. A cell without one has its own index."""
    magnitudes, cells = np.abs(directions), np.indices(is_finite.shape)
    moves = np.sign(directions) * (magnitudes >= DIAGONAL_THRESHOLD * magnitudes.max(axis=2, keepdims=True))
    moves[np.linalg.norm(directions, axis=2) < TERMINAL_NORM] = 0
    targets = cells + np.moveaxis(moves, 2, 0).astype(np.int64)
    is_valid_target = np.pad(is_finite, 1)[tuple(targets + 1)]
    return np.ravel_multi_index(tuple(np.where(is_valid_target, targets, cells)), is_finite.shape).ravel()


def _accumulate_paths(successors: IntArray, norms: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the sum of `norms` along each path up to its cycle, and whether each cell is on a cycle.

    Both use pointer doubling, in O(n log(path length)) time. A fixed point is a cycle of length 1.
    """
    targets, is_reached, doubling_count = successors, np.ones(successors.size, dtype=bool), 0
    while True:  # the image of successors^(2^k) shrinks until only the cycles remain
        is_target = np.bincount(targets, minlength=targets.size) > 0
        if np.array_equal(is_target, is_reached):
            break
        targets, is_reached, doubling_count = targets[targets], is_target, doubling_count + 1
    targets, heights = successors, np.where(is_reached, 0, norms)
    for _ in range(doubling_count):
        targets, heights = targets[targets], heights + heights[targets]
    return heights, is_reached
