"""Draw a training problem from a seed: its family, dimension, budget and modifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hybridopt._utils.typing import FloatArray
from hybridopt.problems import (
    composites,
    dynamics,
    expressions,
    geometric_programs,
    geometry,
    interference,
    likelihoods,
    model_fits,
    modifiers,
    synthetic,
)
from hybridopt.problems.landscape import Landscape, ObjectiveFunction, sample_log_uniform

MAX_DIMENSION = 40


@dataclass(frozen=True, eq=False)
class GeneratedProblem:
    """A function to minimize within bounds and an evaluation budget.

    Attributes
    ----------
    fun : callable
        The objective. Its noise has an internal generator, so generate the problem again to repeat a run.
    bounds : (d, 2) array
    budget : int
    family : str
        A key of `FAMILIES`.
    f_best : float or None
        `true_fun(x_best)`: the minimum or an upper bound on it.
    true_fun : callable
        `fun` without noise.
    x_best : (d,) array or None
        The best known point, if there is one.
    modifiers : tuple of str
        The names of the transformations that were applied.
    """

    fun: ObjectiveFunction
    bounds: FloatArray
    budget: int
    family: str
    f_best: float | None
    true_fun: ObjectiveFunction
    x_best: FloatArray | None
    modifiers: tuple[str, ...]


class Family(NamedTuple):
    """A generator of landscapes, with its relative sampling weight."""

    build: Callable[[Generator, int], Landscape]
    weight: float
    min_dimension: int = 1
    is_unitless: bool = False  # if set, the bounds are rescaled at random


FAMILIES = {
    "bbob_mixture": Family(synthetic.generate_bbob_mixture, 18, 2, is_unitless=True),
    "peaks": Family(synthetic.generate_peaks, 7, is_unitless=True),
    "terrain": Family(synthetic.generate_terrain, 14, is_unitless=True),
    "separable": Family(synthetic.generate_separable, 6, is_unitless=True),
    "bowl": Family(synthetic.generate_bowl, 4, is_unitless=True),
    "expression": Family(expressions.generate_expression, 5, is_unitless=True),
    "equations": Family(expressions.generate_equations, 3, is_unitless=True),
    "tuning": Family(synthetic.generate_tuning, 4, is_unitless=True),
    "curve_fit": Family(model_fits.generate_curve_fit, 12),
    "robust_fit": Family(model_fits.generate_robust_fit, 4),
    "network": Family(model_fits.generate_network, 2, 3),
    "calibration": Family(dynamics.generate_calibration, 6),
    "control": Family(dynamics.generate_control, 4),
    "likelihood": Family(likelihoods.generate_likelihood, 7, 2),
    "design": Family(geometric_programs.generate_design, 6),
    "geometry": Family(geometry.generate_geometry, 5, 2),
    "waves": Family(interference.generate_interference, 4, 2),
    # These are drawn only by name, since a weight would change the problem of every seed.
    "hybrid": Family(composites.generate_hybrid, 0, 2, is_unitless=True),
    "composition": Family(composites.generate_composition, 0, is_unitless=True),
    "piecewise": Family(composites.generate_piecewise, 0, is_unitless=True),
}


def generate(seed: int, *, family: str | None = None, d: int | None = None) -> GeneratedProblem:
    """Generate the problem of a seed. The family "bbob_mixture" needs the `bench` extra.

    Parameters
    ----------
    seed : int
    family : str, optional
        A key of `FAMILIES`. The default is a random one.
    d : int, optional
        The number of variables, at most 40. The default is a random one.

    Returns
    -------
    GeneratedProblem

    Examples
    --------
    >>> generate(7, family="curve_fit", d=4).bounds.shape
    (4, 2)
    """
    if family is not None and family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}; choose from {', '.join(FAMILIES)}")
    rng = np.random.default_rng(seed)
    min_dimension = FAMILIES[family].min_dimension if family else 1
    d = max(min_dimension, _sample_dimension(rng)) if d is None else d
    if not min_dimension <= d <= MAX_DIMENSION:
        raise ValueError(f"d is {d}, but must be from {min_dimension} to {MAX_DIMENSION}")
    if family is None:
        weights = np.array([f.weight * (f.min_dimension <= d) for f in FAMILIES.values()])
        family = list(FAMILIES)[rng.choice(len(weights), p=weights / weights.sum())]
    budget = round(d * _sample_budget_per_dimension(rng, d, family))

    with np.errstate(all="ignore"):
        landscape = FAMILIES[family].build(rng, d)
        if FAMILIES[family].is_unitless:
            landscape = modifiers.rescale_bounds(rng, landscape)
        applied = [
            name for name, (_, probability) in modifiers.MODIFIERS.items() if rng.random() < probability
        ]
        for name in applied:
            landscape = modifiers.MODIFIERS[name][0](rng, landscape)
        fun, bounds, x_best = landscape
        f_best = None if x_best is None else float(fun(x_best))
        if rng.random() < modifiers.NOISE_PROBABILITY:
            noisy_fun = modifiers.add_noise(rng, landscape)
            return GeneratedProblem(
                noisy_fun, bounds, budget, family, f_best, fun, x_best, (*applied, "noise")
            )
    return GeneratedProblem(fun, bounds, budget, family, f_best, fun, x_best, tuple(applied))


def _sample_dimension(rng: Generator) -> int:
    uniform = rng.random()
    if uniform < 0.03:
        return 1
    return int(
        sample_log_uniform(rng, 2, 13) if uniform < 0.88 else sample_log_uniform(rng, 13, MAX_DIMENSION + 1)
    )


def _sample_budget_per_dimension(rng: Generator, d: int, family: str) -> float:
    uniform = rng.random()
    if uniform < (0.7 if family == "tuning" else 0.18):
        return sample_log_uniform(rng, 10, 60)
    if family == "tuning" or uniform < 0.39:
        return sample_log_uniform(rng, 60, 700)
    if uniform > 0.93 and d <= 5:
        return sample_log_uniform(rng, 2000, 10_000)
    return 1000 if rng.random() < 0.6 else sample_log_uniform(rng, 700, 2000 if d <= 12 else 1000)
