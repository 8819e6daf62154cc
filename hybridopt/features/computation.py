"""The registry of feature sets, and `compute`, which validates a sample and runs them on it."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.features.controls import Controls, check_controls
from hybridopt.features.sample import (
    BatchFunction,
    BoxLike,
    Sample,
    check_blocks,
    check_sample_arrays,
    make_batch_function,
    resolve_bounds,
    scale_to_unit_range,
)
from hybridopt.features.statistics import Features, compute_ratio

# The set NAME is the function compute_NAME of its module, which is imported on first use.
SET_MODULES = {
    "basic": "basic",
    "ela_distr": "distribution",
    "ela_meta": "meta_model",
    "ela_level": "level_set",
    "ela_conv": "convexity",
    "ela_curv": "curvature",
    "ela_local": "local_search",
    "nbc": "nearest_better",
    "disp": "dispersion",
    "ic": "information_content",
    "pca": "principal_components",
    "cm_angle": "cells",
    "cm_grad": "cells",
    "cm_conv": "cells",
    "limo": "cells",
    "gcm": "cell_mapping",
    "bt": "barrier_tree",
}
SETS = tuple(SET_MODULES)
SOLVER_SETS = ("ela_meta", "ela_distr", "nbc", "disp", "ic", "pca")
FUNCTION_SETS = ("ela_conv", "ela_curv", "ela_local")
GRID_SETS = ("cm_angle", "cm_grad", "cm_conv", "limo", "gcm", "bt")
CHAIN_SETS = ("gcm", "bt")
PAIRWISE_SETS = ("nbc", "disp", "ic", "cm_grad")

MAX_PAIRWISE_POINTS = 200_000
MAX_CELLS = 1_000_000
MAX_NEIGHBOR_PAIRS = 10_000_000


def compute(
    X: ArrayLike,
    y: ArrayLike,
    *,
    sets: str | Iterable[str] | None = None,
    bounds: BoxLike | None = None,
    blocks: ArrayLike | None = None,
    fun: Callable[[FloatArray], ArrayLike] | None = None,
    rng: np.random.Generator | int | None = None,
    controls: Controls | None = None,
    normalize: bool = False,
    maximize: bool = False,
    vectorized: bool = False,
) -> Features:
    """Compute the landscape features of an evaluated sample.

    Parameters
    ----------
    X : (n, d) array_like or DataFrame
        The points.
    y : (n,) or (n, objectives) array_like
        Their finite values. Several objectives give `f1.NAME`, `f2.NAME` and the ratio `f1/f2.NAME`.
    sets : str or iterable of str, optional
        Names from `SETS`. The default is every set that does not call `fun`; grid-based sets are
        included only if `blocks` is given.
    bounds : sequence of (low, high) pairs, or scipy.optimize.Bounds, optional
        A single pair applies to every variable. The default is the range of each column of X.
    blocks : int or (d,) array_like, optional
        The number of equal grid intervals per variable.
    fun : callable, optional
        The function that produced y, for `ela_conv`, `ela_curv` and `ela_local`. It is never called
        outside the bounds.
    rng : int or numpy.random.Generator, optional
        The seed or generator.
    controls : mapping, optional
        flacco's control parameters, such as ``{"ic.nn.start": 0}``. Row indices start at 0.
    normalize : bool, default False
        Scale y and `fun` so that y spans [0, 1], which makes the features invariant to its offset and scale.
    maximize : bool, default False
        Whether larger values are better.
    vectorized : bool, default False
        Whether `fun` takes an (n, d) array of points.

    Returns
    -------
    dict of str to float
        The features under flacco's names. An undefined feature is NaN.

    Raises
    ------
    ValueError
        If an argument is invalid or exceeds a size limit.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-5, 5, (100, 2))
    >>> round(compute(X, (X**2).sum(axis=1))["ela_meta.quad_simple.adj_r2"], 6)
    1.0
    """
    names = resolve_sets(sets, has_blocks=blocks is not None, has_fun=fun is not None)
    evaluate = None if fun is None else make_batch_function(fun, vectorized)
    with np.errstate(all="ignore"):
        points, values = check_sample_arrays(X, y)
        sample = make_sample(points, values[:, 0], bounds, blocks, rng, controls, maximize)
        check_limits(sample, names)
        objective_features = []
        for k, column in enumerate(values.T):
            objective = replace(
                sample, y=scale_to_unit_range(column, column) if normalize else column.copy(), cache={}
            )
            if evaluate is not None:
                objective.fun = _select_objective(evaluate, values, k, normalize)
            objective_features.append(dict(_compute_sets(objective, names)))
        return (
            objective_features[0] if len(objective_features) == 1 else _merge_objectives(objective_features)
        )


def make_sample(
    X: FloatArray,
    y: FloatArray,
    bounds: BoxLike | None = None,
    blocks: ArrayLike | None = None,
    rng: np.random.Generator | int | None = None,
    controls: Controls | None = None,
    maximize: bool = False,
) -> Sample:
    """Create a `Sample` from validated X and y, and validate the other arguments of `compute`."""
    lower, upper = resolve_bounds(X, bounds)
    seed = int(np.random.default_rng(rng).integers(2**32))
    return Sample(
        X, y, lower, upper, check_blocks(blocks, X.shape[1]), check_controls(controls), seed, maximize
    )


def resolve_sets(sets: str | Iterable[str] | None, has_blocks: bool, has_fun: bool) -> list[str]:
    """Return the names of the sets to compute, and check that their required arguments are given."""
    if sets is None:
        return [name for name in SETS if name not in FUNCTION_SETS and (has_blocks or name not in GRID_SETS)]
    names = [sets] if isinstance(sets, str) else list(dict.fromkeys(sets))
    for name in names:
        if name not in SETS:
            raise ValueError(f"unknown feature set {name!r}. The sets are {', '.join(SETS)}.")
        if name in FUNCTION_SETS and not has_fun:
            raise ValueError(f"the set {name} evaluates additional points, so it needs the function (fun)")
        if name in GRID_SETS and not has_blocks:
            raise ValueError(f"the set {name} uses a grid, so it needs the number of blocks per variable")
    return names


def check_limits(sample: Sample, names: Iterable[str]) -> None:
    """Raise a ValueError if a set would exceed a size limit, before any time or evaluation is spent."""
    for name in names:
        if name in PAIRWISE_SETS and sample.point_count > MAX_PAIRWISE_POINTS:
            raise ValueError(
                f"the set {name} compares all pairs of points and takes at most {MAX_PAIRWISE_POINTS:,}, "
                f"not {sample.point_count:,}. Use a random subsample."
            )
        if name in GRID_SETS and (cell_count := sample.blocks.prod(dtype=float)) > MAX_CELLS:
            raise ValueError(
                f"the grid has {cell_count:.3g} cells, over the limit of {MAX_CELLS:,}. Use fewer blocks."
            )
        if name in CHAIN_SETS and (pair_count := (3.0 * sample.blocks - 2).prod()) > MAX_NEIGHBOR_PAIRS:
            raise ValueError(
                f"the grid has {pair_count:.3g} pairs of adjacent cells, over the limit of "
                f"{MAX_NEIGHBOR_PAIRS:,} for {name}. Use fewer blocks, or omit gcm and bt."
            )
        if name in ("ela_curv", "ela_local") and (sample.lower == sample.upper).any():
            raise ValueError(
                f"the set {name} needs low < high in every variable. Remove the fixed variables."
            )
        if name == "ela_local":
            sample.get_search_bounds()
        for control in ("ela_curv.sample_size", "ela_local.local_searches", "ic.nn.start"):
            value, maximum = sample.controls[control], sample.point_count - (control == "ic.nn.start")
            if control.startswith(name) and value is not None and value > maximum:
                raise ValueError(
                    f"the control {control} is {value}, but these {sample.point_count} rows allow {maximum}"
                )


def _compute_sets(sample: Sample, names: list[str]) -> Iterator[tuple[str, float]]:
    """Yield the name and value of each feature of the sets `names`, including their costs."""
    for name in names:
        function = getattr(import_module(f"hybridopt.features.{SET_MODULES[name]}"), f"compute_{name}")
        for variant in [(a,) for a in sample.controls["gcm.approaches"]] if name in CHAIN_SETS else [()]:
            prefix, sample.evaluation_count, start_time = ".".join([name, *variant]), 0, time.perf_counter()
            features = function(sample, *variant)
            features["costs_fun_evals"] = sample.evaluation_count
            features["costs_runtime"] = time.perf_counter() - start_time
            for key, value in features.items():
                yield f"{prefix}.{key}", float(value)


def _select_objective(
    evaluate: BatchFunction, y: FloatArray, objective_index: int, normalize: bool
) -> BatchFunction:
    """Return the batch function of one objective, normalized like its column of y if `normalize` is set."""
    extremes = np.array([y[:, objective_index].min(), y[:, objective_index].max()])

    def evaluate_objective(points: FloatArray) -> FloatArray:
        values = evaluate(points)
        if values.shape[1] != y.shape[1]:
            raise ValueError(f"fun returned {values.shape[1]} values per point, but y has {y.shape[1]}")
        return (
            scale_to_unit_range(values[:, objective_index], extremes)
            if normalize
            else values[:, objective_index]
        )

    return evaluate_objective


def _merge_objectives(objectives: list[Features]) -> Features:
    """Prefix each objective's features with its number, and add their ratios for each pair of objectives."""
    numbered = list(enumerate(objectives, start=1))
    features = {f"f{k}.{name}": value for k, objective in numbered for name, value in objective.items()}
    for (j, first), (k, second) in combinations(numbered, 2):
        for name in first:
            if ".costs_" not in name:
                features[f"f{j}/f{k}.{name}"] = float(compute_ratio(first[name], second[name]))
    return features
