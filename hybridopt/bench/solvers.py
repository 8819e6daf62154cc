"""The solvers that can be benchmarked: hybridopt, each solver of its portfolio, pycma and SciPy."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

import hybridopt
from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import CountingObjective, Objective, Solver
from hybridopt.portfolio import MEMBERS

FAILURE_VALUE = 1e100  # replaces NaN and inf for the peers, which do not all accept them


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, 2**31 - 1))


def draw_start_point(rng: np.random.Generator, dimension: int) -> FloatArray:
    """Draw a point from the central 80% of each axis of the unit cube."""
    return rng.uniform(0.1, 0.9, dimension)


def replace_failures(fun: Objective) -> Objective:
    return lambda x: value if (value := fun(x)) < FAILURE_VALUE else FAILURE_VALUE


def scale_to_unit_cube(fun: Objective, bounds: FloatArray) -> Objective:
    """Return `fun` as a function on the unit cube, with failures replaced."""
    lower, width = bounds[:, 0], np.ptp(bounds, axis=1)
    return replace_failures(lambda u: fun(lower + width * u))


def _run_hybridopt(
    solver: str, fun: CountingObjective, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    search_count = 1  # the first search is not a restart

    def signal_new_search(result: optimize.OptimizeResult) -> None:
        nonlocal search_count
        if fun.on_restart and result.search_count > search_count:
            search_count = result.search_count
            fun.on_restart()

    callback = signal_new_search if fun.on_restart else None
    hybridopt.minimize(fun, bounds, budget, rng=draw_seed(rng), solver=solver, callback=callback)


def _run_pycma(
    use_surrogate: bool, fun: CountingObjective, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    cma = import_optional("cma", "bench")
    options = {"bounds": [0, 1], "verbose": -9, "seed": draw_seed(rng)}
    signaled_count = fun.evaluation_count

    def start_run() -> FloatArray:
        """pycma calls this for the initial mean of each of its runs."""
        nonlocal signaled_count
        if fun.on_restart and fun.evaluation_count > signaled_count:
            signaled_count = fun.evaluation_count
            fun.on_restart()
        return draw_start_point(rng, len(bounds))

    minimize = cma.fmin_lq_surr2 if use_surrogate else partial(cma.fmin2, bipop=True)
    minimize(scale_to_unit_cube(fun, bounds), start_run, 0.2, options, restarts=9)


def _run_scipy_de(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
    # The default `tol` is relative to |f|, so BBOB's offsets would end the run early.
    optimize.differential_evolution(replace_failures(fun), bounds, tol=0, atol=1e-10, rng=rng)


def _run_dual_annealing(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
    optimize.dual_annealing(replace_failures(fun), bounds, maxfun=budget, maxiter=10**6, rng=rng)


def _create_local_solver(method: str, **options: Any) -> Solver:
    def solve(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
        x0, unit_cube = draw_start_point(rng, len(bounds)), [(0, 1)] * len(bounds)
        optimize.minimize(
            scale_to_unit_cube(fun, bounds), x0, method=method, bounds=unit_cube, options=options
        )

    return solve


SOLVERS: dict[str, Solver] = {
    "hybridopt": partial(_run_hybridopt, "auto"),
    **{f"hybridopt-{name}": partial(_run_hybridopt, name) for name in MEMBERS},
    "pycma-bipop": partial(_run_pycma, False),
    "pycma-lq": partial(_run_pycma, True),
    "scipy-de": _run_scipy_de,
    "scipy-dual-annealing": _run_dual_annealing,
    "multistart-slsqp": _create_local_solver("SLSQP", ftol=1e-12, maxiter=1000),
    "multistart-lbfgsb": _create_local_solver("L-BFGS-B", ftol=1e-14, gtol=1e-9),
    "multistart-nelder-mead": _create_local_solver("Nelder-Mead", xatol=1e-9, fatol=1e-10, adaptive=True),
}
