"""The scoreboard's peers that need packages outside the 'bench' extra: nlopt, fcmaes, minionpy and nevergrad.

Each has the signature of the solvers in `hybridopt.bench.solvers`, and imports its package when it is called.
"""

from contextlib import suppress
from functools import partial

import numpy as np
from scipy.optimize import Bounds

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.measurement import Objective, RunFinished, Solver
from hybridopt.bench.solvers import draw_seed, draw_start_point, replace_failures, scale_to_unit_cube


def run_bobyqa(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
    import nlopt

    objective = scale_to_unit_cube(fun, bounds)
    optimizer = nlopt.opt(nlopt.LN_BOBYQA, len(bounds))
    optimizer.set_min_objective(lambda u, _gradient: objective(u))
    optimizer.set_lower_bounds(0)
    optimizer.set_upper_bounds(1)
    optimizer.set_initial_step(0.1)
    optimizer.set_xtol_abs(1e-10)
    with suppress(nlopt.RoundoffLimited, SystemError):  # nlopt wraps RunFinished in SystemError
        optimizer.optimize(draw_start_point(rng, len(bounds)))


def run_biteopt(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
    from fcmaes import bitecpp

    objective = replace_failures(fun)

    def evaluate(x: FloatArray) -> float:
        try:
            return objective(np.array(x))
        except RunFinished:  # fcmaes suppresses exceptions, so the run ends through `stop_fitness`
            return -1e300

    bitecpp.minimize(evaluate, Bounds(*bounds.T), max_evaluations=budget, stop_fitness=-1e299, rg=rng)


def run_minion(
    algorithm: str, fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    import minionpy

    objective = replace_failures(fun)
    minimizer = minionpy.Minimizer(
        lambda points: [objective(np.array(x)) for x in points],
        [tuple(pair) for pair in bounds.tolist()],
        algo=algorithm,
        maxevals=max(budget, 200),
        seed=draw_seed(rng),
    )
    with suppress(RuntimeError):  # minionpy wraps RunFinished in RuntimeError
        minimizer.optimize()


def run_ngopt(fun: Objective, bounds: FloatArray, budget: int, rng: np.random.Generator) -> None:
    import nevergrad

    space = nevergrad.p.Array(shape=(len(bounds),), lower=0.0, upper=1.0)
    space.random_state.seed(draw_seed(rng))
    optimizer = nevergrad.optimizers.NGOpt(space, budget=budget)
    objective = scale_to_unit_cube(fun, bounds)
    for _ in range(budget):
        candidate = optimizer.ask()
        optimizer.tell(candidate, min(objective(candidate.value), 1e20))


EXTRA_PEERS: dict[str, Solver] = {
    "multistart-bobyqa": run_bobyqa,
    "biteopt": run_biteopt,
    "nevergrad-ngopt": run_ngopt,
    **{f"minion-{name.lower()}": partial(run_minion, name) for name in ("ARRDE", "RCMAES", "LSRTDE", "jSO")},
}
