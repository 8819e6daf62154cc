"""The validated sample that every feature set receives, and the validation of its arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.parameters import parse_bounds
from hybridopt.features.controls import Controls


@runtime_checkable
class BoundsObject(Protocol):
    """An object with lower and upper bounds, such as `scipy.optimize.Bounds` or those of an ioh problem."""

    lb: ArrayLike
    ub: ArrayLike


type BoxLike = ArrayLike | BoundsObject
type BatchFunction = Callable[[FloatArray], FloatArray]  # maps points, (n, d), to values
MAX_BATCH_COORDINATES = 2**19  # approximate limit on n·d per call of the objective


@dataclass(eq=False)
class Sample:
    """Evaluated points with their bounds, grid, controls and seed."""

    X: FloatArray  # (n, d)
    y: FloatArray  # (n,)
    lower: FloatArray
    upper: FloatArray
    blocks: IntArray
    controls: Controls
    seed: int
    maximize: bool = False
    fun: BatchFunction | None = None
    evaluation_count: int = 0
    cache: dict[object, Any] = field(default_factory=dict)  # intermediate results shared between sets

    @property
    def point_count(self) -> int:
        return self.X.shape[0]

    @property
    def dimension(self) -> int:
        return self.X.shape[1]

    @cached_property
    def loss(self) -> FloatArray:
        """y, negated if `maximize` is set, so that smaller is better."""
        return -self.y if self.maximize else self.y

    def create_rng(self, set_name: str, seed: int | None = None) -> np.random.Generator:
        """Create the random stream of one set, so that its values do not depend on the other sets."""
        return np.random.default_rng([self.seed if seed is None else seed, *set_name.encode()])

    def get_search_bounds(self) -> tuple[FloatArray, FloatArray]:
        """Return the intersection of the bounds with the controls `ela_local.optim.lower` and `.upper`."""
        bounds = [self.lower, self.upper]
        for k, (side, restrict) in enumerate((("lower", np.maximum), ("upper", np.minimum))):
            if (limits := self.controls[name := f"ela_local.optim.{side}"]) is not None:
                if limits.size not in (1, self.dimension):
                    raise ValueError(
                        f"the control {name} has {limits.size} numbers for {self.dimension} variables"
                    )
                bounds[k] = restrict(limits, bounds[k])
        if (bounds[0] >= bounds[1]).any():
            raise ValueError(
                "the controls ela_local.optim.lower and .upper give an empty range within the bounds: "
                f"lower is {bounds[0]} and upper is {bounds[1]}"
            )
        return bounds[0], bounds[1]

    def evaluate(self, points: FloatArray) -> FloatArray:
        """Evaluate `fun` at `points`, (n, d), and count the evaluations."""
        assert self.fun is not None
        self.evaluation_count += len(points)
        return self.fun(np.clip(points, self.lower, self.upper))  # rounding errors can exceed the bounds


def convert_to_floats(values: ArrayLike, name: str) -> FloatArray:
    """Convert the argument `name` to a float array. Masked entries become NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("got complex values")
        return (
            np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
            if np.ma.isMaskedArray(values)
            else np.asarray(values, dtype=float)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must contain real numbers only: {error}") from None


def check_sample_arrays(X: ArrayLike, y: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Validate a sample. Return X with shape (n, d) and y with shape (n, objectives)."""
    x_labels, y_labels = (
        getattr(array, "index", None) if hasattr(array, "iloc") else None for array in (X, y)
    )
    if (
        x_labels is not None
        and y_labels is not None
        and not x_labels.equals(y_labels)
        and set(x_labels) == set(y_labels)
    ):
        raise ValueError("X and y list the same index labels in different orders. Pass y.loc[X.index].")
    points, values = convert_to_floats(X, "X"), convert_to_floats(y, "y")
    for name, array in (("X", points), ("y", values)):
        if array.ndim not in (1, 2) or array.size == 0:
            raise ValueError(f"{name} has the shape {array.shape}, but must have one row per point")
        if not np.isfinite(array).all():
            indices = np.flatnonzero(~np.isfinite(array.reshape(len(array), -1)).all(axis=1))
            raise ValueError(
                f"{name} is not finite in {indices.size} of {len(array)} rows, "
                f"first {name}[{indices[0]}] = {array[indices[0]]}. "
                "Drop those rows, or give them the worst finite value."
            )
    if len(points) != len(values):
        raise ValueError(f"X has {len(points)} rows but y has {len(values)}")
    return np.ascontiguousarray(points.reshape(len(points), -1)), values.reshape(len(values), -1)


def check_objective(X: ArrayLike, y: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Validate a single-objective sample. Return X with shape (n, d) and y with shape (n,)."""
    points, values = check_sample_arrays(X, y)
    if values.shape[1] > 1:
        raise ValueError(f"y has {values.shape[1]} columns. Pass one objective at a time.")
    return points, values[:, 0]


def check_bounds(bounds: BoxLike, dimension: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Return finite lower and upper bounds. If `dimension` is given, one pair applies to all variables."""
    if isinstance(bounds, BoundsObject):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    pairs = np.atleast_2d(convert_to_floats(bounds, "bounds"))
    if pairs.ndim != 2 or pairs.shape[1] != 2 or (dimension and len(pairs) not in (1, dimension)):
        raise ValueError(
            f"bounds has the shape {pairs.shape}, but must have the shape ({dimension or 'd'}, 2)"
        )
    for index, (low, high) in enumerate(pairs.tolist()):
        # One pair per call, because the optimizer's limit on the number of variables does not apply here.
        parse_bounds({index: (low, high)}, None)
        if math.isinf(low) or math.isinf(high):
            raise ValueError(f"bounds[{index}] is ({low}, {high}), but features need finite bounds")
    lower, upper = np.broadcast_to(pairs, (dimension or len(pairs), 2)).T
    return lower.copy(), upper.copy()


def resolve_bounds(X: FloatArray, bounds: BoxLike | None) -> tuple[FloatArray, FloatArray]:
    """Return the validated `bounds`, which must contain X, or the range of X if `bounds` is None."""
    if bounds is None:
        return X.min(axis=0), X.max(axis=0)
    lower, upper = check_bounds(bounds, X.shape[1])
    if (violations := np.argwhere((lower > X) | (upper < X))).size:
        row, k = violations[0]
        raise ValueError(f"X[{row}, {k}] is {X[row, k]}, outside the bounds ({lower[k]}, {upper[k]})")
    return lower, upper


def check_blocks(blocks: ArrayLike | None, dimension: int) -> IntArray:
    """Return the number of blocks per variable, which is 1 if `blocks` is None."""
    if blocks is None:
        return np.ones(dimension, dtype=np.int64)
    counts = convert_to_floats(blocks, "blocks").ravel()
    if counts.size not in (1, dimension) or not all(
        1 <= count < 2**53 and count % 1 == 0 for count in counts
    ):
        raise ValueError(f"blocks is {blocks}, but must be a positive integer, or {dimension} of them")
    return np.broadcast_to(counts, dimension).astype(np.int64)


def make_batch_function(fun: Callable[[FloatArray], ArrayLike], vectorized: bool) -> BatchFunction:
    """Wrap `fun` to map (n, d) to (n, objectives) under the caller's NumPy error settings."""
    error_settings = np.geterr()

    def evaluate(points: FloatArray) -> FloatArray:
        points = points.copy()  # fun may mutate or retain its argument
        with np.errstate(**error_settings):  # type: ignore[arg-type]
            values: Any = fun(points) if vectorized else list(map(fun, points))
        return convert_to_floats(values, "the return value of fun").reshape(len(points), -1)

    return evaluate


def scale_to_unit_range(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Apply the affine map that takes the range of `reference` to [0, 1]. Halving prevents overflow."""
    low, high = reference.min(axis=0) / 2, reference.max(axis=0) / 2
    return (values / 2 - low) / np.where(high > low, high - low, 0.5)
