"""The multi-objective solvers that can be benchmarked: hybridopt, pymoo's, COMO-CMA-ES and Optuna's TPE."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import hybridopt
from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.solvers import draw_seed, draw_start_point

COMO_KERNEL_COUNT = 3

type VectorFunction = Callable[[FloatArray], FloatArray]


class OutputLayout(NamedTuple):
    """The function returns the objectives, followed by constraint values that are feasible up to 0."""

    reference_point: FloatArray  # only COMO-CMA-ES uses its values, since it cannot run without them
    constraint_count: int = 0

    def split_outputs(self, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        return outputs[..., : self.reference_point.size], outputs[..., self.reference_point.size :]


def _run_hybridopt(
    layout: OutputLayout, fun: VectorFunction, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    minimize = partial(hybridopt.minimize_multiobjective, bounds=bounds, budget=budget, rng=draw_seed(rng))
    if layout.constraint_count:
        minimize(lambda x: layout.split_outputs(fun(x)), constraints=True)
    else:
        minimize(fun)


def _run_pymoo(
    module: str,
    name: str,
    layout: OutputLayout,
    fun: VectorFunction,
    bounds: FloatArray,
    budget: int,
    rng: np.random.Generator,
) -> None:
    algorithm = getattr(import_optional(f"pymoo.algorithms.moo.{module}", "bench"), name)()
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class BatchProblem(Problem):
        def _evaluate(self, X: FloatArray, out: dict[str, FloatArray]) -> None:
            out["F"], out["G"] = layout.split_outputs(np.array([fun(x) for x in X]))

    problem = BatchProblem(
        len(bounds), layout.reference_point.size, layout.constraint_count, xl=bounds[:, 0], xu=bounds[:, 1]
    )
    minimize(problem, algorithm, ("n_eval", budget), seed=draw_seed(rng))


def _run_como(
    layout: OutputLayout, fun: VectorFunction, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    """COMO-CMA-ES has no constraints, so an infeasible point gets values beyond the reference point."""
    comocma = import_optional("comocma", "bench")
    lower, width, reference = bounds[:, 0], np.ptp(bounds, axis=1), layout.reference_point

    def evaluate_penalized(point: FloatArray) -> FloatArray:
        values, constraints = layout.split_outputs(fun(lower + width * point))
        violation = np.maximum(constraints, 0).sum()
        return np.maximum(values, reference) + violation if violation else values

    starts = [draw_start_point(rng, len(bounds)) for _ in range(COMO_KERNEL_COUNT)]
    options = {"bounds": [0, 1], "verbose": -9, "verb_log": 0, "seed": draw_seed(rng)}
    solver = comocma.Sofomore(comocma.get_cmas(starts, 0.2, options), reference.tolist(), {"archive": False})
    while not solver.stop():
        points = solver.ask()
        solver.tell(points, [evaluate_penalized(np.asarray(point)) for point in points])


def _run_tpe(
    layout: OutputLayout, fun: VectorFunction, bounds: FloatArray, budget: int, rng: np.random.Generator
) -> None:
    optuna = import_optional("optuna", "optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def evaluate_trial(trial: Any) -> list[float]:
        x = np.array([trial.suggest_float(f"x{i}", low, high) for i, (low, high) in enumerate(bounds)])
        values, constraints = layout.split_outputs(fun(x))
        for i, value in enumerate(constraints.tolist()):
            trial.set_constraint(f"g{i}", value)
        return values.tolist()

    sampler = optuna.samplers.TPESampler(seed=draw_seed(rng))
    study = optuna.create_study(directions=["minimize"] * layout.reference_point.size, sampler=sampler)
    study.optimize(evaluate_trial, budget)


#: Each is a `Solver` once its first argument, an `OutputLayout`, is bound.
MULTIOBJECTIVE_SOLVERS: dict[str, Callable[..., None]] = {
    "hybridopt": _run_hybridopt,
    "pymoo-nsga2": partial(_run_pymoo, "nsga2", "NSGA2"),
    "pymoo-sms-emoa": partial(_run_pymoo, "sms", "SMSEMOA"),
    "como-cma-es": _run_como,
    "optuna-tpe": _run_tpe,
}
