"""Compare `Result.compute_importances` with the exact importances, and with Optuna's on the same evaluations.

    python bench/importances.py

The error is half the sum of the absolute differences between the shares: 0 is exact, and 1 is disjoint.
The exact shares are total-effect Sobol indices, from 16,384·(d + 1) evaluations of the function itself.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import ioh
import numpy as np
import optuna
from scipy import stats
from threadpoolctl import threadpool_limits

import hybridopt
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.report import format_columns

BUDGETS_PER_DIMENSION = (30, 100)
BBOB_FUNCTIONS, BBOB_DIMENSION = (2, 7, 8, 10, 15, 21), 5

type Function = Callable[[FloatArray], float]


def evaluate_ishigami(x: FloatArray) -> float:
    return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])


def evaluate_sobol_g(x: FloatArray) -> float:
    a = np.array([0, 1, 4.5, 9, 99, 99])
    return np.prod((np.abs(4 * x - 2) + a) / (1 + a))


def evaluate_friedman(x: FloatArray) -> float:
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def create_problems() -> dict[str, tuple[Function, FloatArray]]:
    problems = {
        "Ishigami": (evaluate_ishigami, np.tile([-np.pi, np.pi], (3, 1))),
        "Sobol g": (evaluate_sobol_g, np.tile([0.0, 1.0], (6, 1))),
        "Friedman": (evaluate_friedman, np.tile([0.0, 1.0], (10, 1))),
    }
    bounds = np.tile([-5.0, 5.0], (BBOB_DIMENSION, 1))
    return problems | {f"BBOB f{n}": (ioh.get_problem(n, 1, BBOB_DIMENSION), bounds) for n in BBOB_FUNCTIONS}


def compute_exact_shares(fun: Function, bounds: FloatArray) -> FloatArray:
    indices = stats.sobol_indices(
        func=lambda x: np.array([[fun(point) for point in x.T]]),
        n=2**14,
        dists=[stats.uniform(low, high - low) for low, high in bounds],
        rng=0,
    ).total_order
    return indices / indices.sum()


def create_study(history: hybridopt.History, bounds: FloatArray) -> optuna.Study:
    distributions = {f"x{i}": optuna.distributions.FloatDistribution(*pair) for i, pair in enumerate(bounds)}
    study = optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(
            params=dict(zip(distributions, x.tolist(), strict=True)), distributions=distributions, value=value
        )
        for x, value in zip(history.x, history.fun.tolist(), strict=True)
    )
    return study


def measure_estimate(estimate: Callable[[], dict[str, float]], exact_shares: FloatArray) -> list[str]:
    """Return the error, marked if there was a warning, and the CPU time."""
    start_time = time.process_time()
    with warnings.catch_warnings(record=True, action="always") as caught:
        shares = estimate()
    seconds = time.process_time() - start_time
    error = sum(abs(shares[f"x{i}"] - share) for i, share in enumerate(exact_shares)) / 2
    is_unreliable = any("unreliable" in str(warning.message) for warning in caught)
    return [f"{error:.3f}{'!' * is_unreliable}", f"{seconds:.2f}"]


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)  # the default measures another quantity
    rows = [["problem", "budget", "error", "s", "Optuna's fANOVA", "s"]]
    for name, (fun, bounds) in create_problems().items():
        exact_shares = compute_exact_shares(fun, bounds)
        for factor in BUDGETS_PER_DIMENSION:
            result = hybridopt.minimize(fun, bounds, factor * len(bounds), rng=0)
            study = create_study(result.history, bounds)
            row = [name, str(result.nfev), *measure_estimate(result.compute_importances, exact_shares)]
            row += measure_estimate(
                partial(optuna.importance.get_param_importances, study, evaluator=evaluator), exact_shares
            )
            rows.append(row)
            print(*row, file=sys.stderr)
    print(format_columns(rows))
    print("! marks a warning that the importances are unreliable.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
