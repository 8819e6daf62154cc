"""Draw a sample, evaluate a function on it and compute its features."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.features.computation import check_limits, compute, make_sample, resolve_sets
from hybridopt.features.controls import Controls
from hybridopt.features.sample import BoxLike, check_bounds, make_batch_function
from hybridopt.features.statistics import Features

DESIGNS = ("lhs", "uniform")


def draw(
    bounds: BoxLike,
    n: int | None = None,
    design: str = "lhs",
    rng: np.random.Generator | int | None = None,
) -> FloatArray:
    """Draw a sample of points within the bounds.

    Parameters
    ----------
    bounds : sequence of (low, high) pairs, or scipy.optimize.Bounds
        Finite bounds of each variable.
    n : int, optional
        The number of points. The default is 50 per variable.
    design : {"lhs", "uniform"}, default "lhs"
        A Latin hypercube, or independent uniform points.
    rng : int or numpy.random.Generator, optional
        The seed or generator.

    Returns
    -------
    (n, d) array

    Examples
    --------
    >>> draw([(-5, 5)] * 3, rng=0).shape
    (150, 3)
    """
    from scipy.stats.qmc import LatinHypercube

    (lower, upper), rng = check_bounds(bounds), np.random.default_rng(rng)
    n = 50 * lower.size if n is None else check_count("n", n)
    if design not in DESIGNS:
        raise ValueError(f"design is {design!r}, but must be one of {', '.join(DESIGNS)}")
    unit_points = (
        LatinHypercube(lower.size, rng=rng).random(n) if design == "lhs" else rng.random((n, lower.size))
    )
    return np.clip(lower + unit_points * (upper - lower), lower, upper)


def of_function(
    fun: Callable[[FloatArray], ArrayLike],
    bounds: BoxLike,
    n: int | None = None,
    *,
    replications: int = 1,
    design: str = "lhs",
    sets: str | Iterable[str] | None = None,
    blocks: ArrayLike | None = None,
    rng: np.random.Generator | int | None = None,
    controls: Controls | None = None,
    normalize: bool = False,
    maximize: bool = False,
    vectorized: bool = False,
) -> list[Features]:
    """Compute the features of `fun` on one new sample per replication.

    Parameters
    ----------
    fun : callable
        Maps a point, (d,), to one value or to one value per objective.
    bounds, n, design
        As in `draw`.
    replications : int, default 1
        The number of independent samples.
    sets, blocks, rng, controls, normalize, maximize, vectorized
        As in `compute`.

    Returns
    -------
    list of dict
        The features of each replication.

    Raises
    ------
    ValueError
        If `fun` returns a non-finite value. The exception has that sample as `X` and `y`, and the
        completed replications as `features`.
    """
    names = resolve_sets(sets, has_blocks=blocks is not None, has_fun=True)
    rng = np.random.default_rng(rng)
    options: dict[str, Any] = {
        "bounds": bounds,
        "blocks": blocks,
        "rng": rng,
        "controls": controls,
        "maximize": maximize,
    }
    results: list[Features] = []
    for _ in range(check_count("replications", replications)):
        X = draw(bounds, n, design, rng)
        check_limits(make_sample(X, np.zeros(len(X)), **options), names)
        try:
            y = evaluate_sample(fun, X, vectorized)
        except Exception as error:
            vars(error).update(features=results)
            raise
        results.append(
            compute(X, y, sets=names, fun=fun, normalize=normalize, vectorized=vectorized, **options)
        )
    return results


def evaluate_sample(
    fun: Callable[[FloatArray], ArrayLike], X: FloatArray, vectorized: bool = False
) -> FloatArray:
    """Return the values at X, (n, objectives).

    A non-finite value raises a ValueError that has the whole sample as its attributes `X` and `y`.
    """
    y = make_batch_function(fun, vectorized)(X)
    if (failed_indices := np.flatnonzero(~np.isfinite(y).all(axis=1))).size:
        error = ValueError(
            f"the function is not finite at {failed_indices.size} of {len(X)} points, "
            f"first at x = {X[failed_indices[0]]}. Choose bounds within which it is defined."
        )
        vars(error).update(X=X, y=y.squeeze())
        raise error
    return y


def check_count(name: str, value: float) -> int:
    """Return the argument `name` as an int, which must be at least 1."""
    if not (value >= 1 and value % 1 == 0):
        raise ValueError(f"{name} is {value}, but must be an integer of at least 1")
    return int(value)
