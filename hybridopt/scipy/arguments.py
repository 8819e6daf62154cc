"""The parsing of arguments that several of SciPy's optimizers share."""

import inspect
import math
import reprlib
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from hybridopt._utils.typing import FloatArray
from hybridopt._utils.validation import validate_number
from hybridopt.core.constraints import ConstraintLike, ConstraintsLike
from hybridopt.core.options import RandomSeed
from hybridopt.core.parameters import BoundsLike, parse_bounds
from hybridopt.core.search_space import SearchSpace

type UserFunction = Callable[..., Any]
type SeedLike = RandomSeed | np.random.RandomState


def parse_rng(rng: SeedLike, seed: SeedLike = None) -> RandomSeed:
    """Without either argument, draw a seed from NumPy's global generator, as SciPy does."""
    if rng is not None and seed is not None:
        raise TypeError(f"got both rng={rng!r} and seed={seed!r}; give one of them")
    source: Any = seed if rng is None else rng
    if source is None or source is np.random or isinstance(source, np.random.RandomState):
        return (source or np.random).randint(2**31 - 1, size=4)
    return source


def parse_nonnegative(value: object, name: str, default: float = math.inf) -> float:
    return default if value is None else validate_number(value, name, 0)


def parse_evaluation_limit(value: object, name: str, default: float = math.inf) -> float:
    """A limit of 0 is refused, since a result needs one evaluation and limits are never exceeded."""
    return default if value is None else validate_number(value, name, 1)


def parse_args(args: Any) -> tuple[object, ...]:
    """SciPy's global optimizers unpack any iterable, unlike `minimize`."""
    return () if args is None else tuple(args) if np.iterable(args) else (args,)


def list_constraints(constraints: ConstraintsLike) -> list[ConstraintLike]:
    if constraints is None or constraints is False:
        return []
    is_collection = isinstance(constraints, Iterable) and not isinstance(constraints, Mapping | str)
    return list(constraints) if is_collection else [constraints]  # type: ignore[arg-type, list-item]


def create_clipped_space(bounds: BoundsLike | None, x0: ArrayLike | None) -> SearchSpace:
    """Return the search space, with an x0 outside the bounds moved onto them, as SciPy does."""
    if x0 is None:
        return SearchSpace(bounds)
    start = np.atleast_1d(np.asarray(x0, dtype=float))
    if start.ndim > 1:
        raise ValueError(f"x0 must have one dimension, but has shape {start.shape}")
    parameters = parse_bounds(bounds, start.size)[1]
    limits: FloatArray = np.array([parameter.limits for parameter in parameters])
    return SearchSpace(parameters, start.clip(*limits.T) if len(limits) == start.size else start)


def compute_target(f_min: float | None, relative_tolerance: float) -> float | None:
    """Return the target that stands for a known minimum. As in SciPy, the tolerance is absolute at 0."""
    if f_min is None or f_min == -math.inf:
        return None
    return f_min + relative_tolerance * (abs(f_min) or 1.0)


def validate_callable(function: object, name: str) -> None:
    if not (function is None or callable(function)):
        raise TypeError(f"{name} must be callable, got {reprlib.repr(function)}")


def get_parameter_names(function: UserFunction) -> set[str]:
    """Annotations are not evaluated: they may name types that are imported only under TYPE_CHECKING."""
    try:
        return set(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
    except ValueError:  # a built-in without a signature, such as deque.append
        return set()


def adapt_callback(
    callback: UserFunction | None,
    select_arguments: Callable[[OptimizeResult], tuple[object, ...]] = lambda result: (result.x,),
    stops_on_true: bool = False,
) -> Callable[[OptimizeResult], bool] | None:
    """Return a function that passes a result to `callback` and returns whether the run must stop.

    As in SciPy, a callback whose only parameter is `intermediate_result` gets the result itself, and
    StopIteration stops the run.
    """
    validate_callable(callback, "callback")
    if callback is None:
        return None
    takes_result = get_parameter_names(callback) == {"intermediate_result"}

    def notify_callback(result: OptimizeResult) -> bool:
        try:
            reply = (
                callback(intermediate_result=result) if takes_result else callback(*select_arguments(result))
            )
        except StopIteration:
            return True
        return stops_on_true and bool(reply)

    return notify_callback
