"""Compare `hybridopt.scipy.minimize` with SciPy's on CUTEst problems (pip install optiprofiler).

Both get default arguments and no derivatives. A result is solved if it is feasible, and within 1e-4 of the
best result, relative to its magnitude or 1. The runs are cached in the output directory.
"""

import argparse
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import scipy.optimize
from markdown_table import print_header, print_row
from optiprofiler.problem_libs.s2mpj.s2mpj_tools import s2mpj_collect_info
from suites.cutest_problems import SOURCE_DIRECTORY, CutestProblem

import hybridopt.scipy
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.bench.metrics import compute_geometric_mean

MAX_DIMENSION = 8
MAX_CONSTRAINT_COUNT = 20
BUDGET_PER_DIMENSION = 1500
FEASIBILITY_TOLERANCE, VALUE_TOLERANCE = 1e-6, 1e-4
SLOW_PROBLEMS = {"HS67", "HS88", "HS89", "HS90", "HS91", "HS92"}  # their elements run loops
CALLS = "default", "local"

load_problem = cache(CutestProblem)


def select_problems(has_constraints: bool, count: int, max_file_size: int) -> list[str]:
    """Return a seeded random subset. Large files hold long data tables, which evaluate slowly."""
    names = [
        entry["problem_name"]
        for entry in s2mpj_collect_info()
        if entry["dim"] <= MAX_DIMENSION
        and (entry["mcon"] > 0) == has_constraints
        and entry["mcon"] <= MAX_CONSTRAINT_COUNT
        and not entry["isfeasibility"]
        and entry["problem_name"] not in SLOW_PROBLEMS
        and (SOURCE_DIRECTORY / f"{entry['problem_name']}.py").stat().st_size <= max_file_size
    ]
    return np.random.default_rng(0).permutation(names)[:count].tolist()


def measure_run(name: str, call: str, perturbation: float) -> list[float]:
    """Return the final value, which is inf if x is infeasible, and the number of calls of the objective."""
    problem, call_count = load_problem(name), 0
    reference, minimize, options = problem.reference, scipy.optimize.minimize, {}

    def evaluate_point(x: np.ndarray) -> float:
        nonlocal call_count
        call_count += 1
        return problem.evaluate(x)

    x0, bounds = reference.x0, scipy.optimize.Bounds(reference.xl, reference.xu) if reference.mb else None
    if perturbation:
        factors = np.random.default_rng(list(name.encode())).uniform(-perturbation, perturbation, x0.size)
        x0 = np.clip(x0 + factors * np.where(x0 == 0, 1.0, x0), reference.xl, reference.xu)
    if call != "scipy":
        minimize = hybridopt.scipy.minimize
        options = {"maxfev": BUDGET_PER_DIMENSION * x0.size, "local": call == "local"}
    result = minimize(evaluate_point, x0, bounds=bounds, constraints=problem.constraints, options=options)
    is_feasible = reference.maxcv(result.x) <= FEASIBILITY_TOLERANCE and np.isfinite(result.fun)
    return [float(result.fun) if is_feasible else np.inf, call_count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--perturbation", type=float, default=0.0, help="of each variable of x0, relative")
    parser.add_argument("--count", type=int, default=1000, help="problems of each kind")
    parser.add_argument("--max-file-size", type=int, default=10**9, help="of a problem's source, in bytes")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header("Problems", "Call", "Solved", "By SciPy", "Calls over SciPy's: geometric mean", "Median")
    for label, has_constraints in (("without constraints", False), ("with constraints", True)):
        names, runs = select_problems(has_constraints, args.count, args.max_file_size), {}
        for call in ("scipy", *args.calls):
            tasks = {name: partial(measure_run, name, call, args.perturbation) for name in names}
            runs[call] = np.transpose(
                run_cached_tasks(tasks, args.output_directory / f"{call}_{args.perturbation:g}", {})
            )
        best_values = np.min([values for values, _ in runs.values()], axis=0)
        limits = np.nan_to_num(best_values + VALUE_TOLERANCE * np.maximum(np.abs(best_values), 1.0))
        scipy_values, scipy_counts = runs.pop("scipy")
        for call, (values, counts) in runs.items():
            is_solved, is_solved_by_scipy = values <= limits, scipy_values <= limits
            ratios = (counts / scipy_counts)[is_solved & is_solved_by_scipy]
            figures = f"{compute_geometric_mean(ratios):.2f}", f"{np.median(ratios):.2f}"
            print_row(f"{len(names)} {label}", call, is_solved.sum(), is_solved_by_scipy.sum(), *figures)


if __name__ == "__main__":
    main()
