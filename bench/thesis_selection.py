"""Reproduce the headline experiment of Kerschke's thesis: selection among its 12 solvers on BBOB.

The 96 problems are the 24 functions in 2, 3, 5 and 10 dimensions. A problem's features are the medians over
instances 1 to 5, each from 50·d points. The measure is the mean relative ERT to 1e-2, including those
points, under leave-one-problem-out validation.

The data directory contains thesis_portfolio.csv, with the columns algorithm, function, dimension, ert and
relert. After changing hybridopt, delete the --out directory.
"""

import argparse
import csv
import time
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import ioh
import numpy as np
from scipy.stats import gmean, sem

from hybridopt import features
from hybridopt._utils.task_cache import run_cached_tasks
from hybridopt.selectors import FeatureStep, Learner, Scenario, Table, cross_validate, evaluate, learn

PROBLEMS = list(product(range(1, 25), (2, 3, 5, 10)))
INSTANCES = range(1, 6)
POINTS_PER_VARIABLE = 50
FEATURE_SETS = ("basic", "ela_distr", "ela_level", "ela_meta", "cm_angle", "disp", "ic", "nbc", "pca")
PENALTY = 36690.3  # the thesis's relative ERT of an unsolved problem: ten times the largest finite one

# The square root is the default transform of runtimes in `hybridopt select`.
SVM = Learner("classification", "svm", transform=np.sqrt, feature_selection="forward")
FOREST = Learner(transform=np.sqrt, trees=100)
LEARNERS = {
    "SVM classification, forward selection": SVM,
    "SVM classification, all features": replace(SVM, feature_selection=None),
    "MARS regression, forward selection": replace(SVM, approach="regression", estimator="mars"),
    "Extra-trees regression, all features": FOREST,
    "Extra-trees classification, all features": replace(FOREST, approach="classification"),
    "Extra-trees combined, all features": replace(FOREST, approach="combined"),
}


def compute_features(function: int, dimension: int) -> dict[str, float]:
    bounds, samples = [(-5, 5)] * dimension, []
    for instance in INSTANCES:
        rng = np.random.default_rng([function, dimension, instance])
        X = features.draw(bounds, POINTS_PER_VARIABLE * dimension, rng=rng)
        y = ioh.get_problem(function, instance, dimension)(X)
        samples.append(features.compute(X, y, sets=FEATURE_SETS, bounds=bounds, blocks=3, rng=rng))
    names = [name for name in samples[0] if ".costs_" not in name]
    return {name: float(np.median([sample[name] for sample in samples])) for name in names}


def build_table(data_directory: Path, output_directory: Path) -> Table:
    with (data_directory / "thesis_portfolio.csv").open(newline="") as file:
        records = list(csv.DictReader(file))
    algorithms = sorted({record["algorithm"] for record in records})
    ert, relative_ert = np.full((2, len(PROBLEMS), len(algorithms)), np.nan)
    for record in records:
        row = PROBLEMS.index((int(record["function"]), int(record["dimension"])))
        column = algorithms.index(record["algorithm"])
        ert[row, column], relative_ert[row, column] = float(record["ert"]), float(record["relert"])
    tasks = {f"f{function}-d{d}": partial(compute_features, function, d) for function, d in PROBLEMS}
    rows = run_cached_tasks(tasks, output_directory / "features", {})
    names = [name for name in rows[0] if len({row[name] for row in rows if np.isfinite(row[name])}) > 1]
    sample_sizes = np.array([POINTS_PER_VARIABLE * d for _, d in PROBLEMS])
    return Table(
        [[row[name] for name in names] for row in rows],
        np.minimum(relative_ert, PENALTY),
        names,
        algorithms,
        step_costs=(sample_sizes / ert.min(axis=1))[:, None],
        required_steps=np.ones((len(names), 1)),
    )


def validate_nested(table: Table, learner: Learner, folds: list[int]) -> dict[str, object]:
    start_time = time.process_time()
    costs = cross_validate(table, learner, folds).costs
    return {"costs": costs.tolist(), "seconds": time.process_time() - start_time}


def validate_after_selection(table: Table, learner: Learner) -> dict[str, object]:
    """Select the features by the leave-one-out loss on all problems, and report that same loss."""
    start_time = time.process_time()
    indices = learn(table, replace(learner, inner_folds=len(table))).feature_indices
    subset = Table(
        table.features[:, indices],
        table.costs,
        step_costs=table.step_costs,
        required_steps=table.required_steps[indices],
    )
    costs = cross_validate(subset, replace(learner, feature_selection=None), np.arange(len(table))).costs
    return {"costs": costs.tolist(), "seconds": time.process_time() - start_time}


def validate_with_fallback(table: Table, learner: Learner) -> dict[str, object]:
    """Use the policy of `hybridopt select`, which leaves the single best only for a validated gain."""
    start_time = time.process_time()
    scenario = Scenario(
        name="BBOB",
        instances=tuple(map(str, PROBLEMS)),
        algorithms=table.algorithms,
        measure="ert",
        values=table.costs[..., None],
        status=np.where(table.costs < PENALTY, "ok", "timeout")[..., None],
        is_runtime=True,
        cutoff=PENALTY,
        steps={"sample": FeatureStep(table.feature_names)},
        default_steps=("sample",),
        feature_names=table.feature_names,
        features=table.features,
        step_costs=table.step_costs,
        folds=np.arange(len(table)),
    )
    costs = evaluate(scenario, learner, metric="relative-ert").selection.values
    return {"costs": costs.tolist(), "seconds": time.process_time() - start_time}


def print_row(label: str, costs: np.ndarray, seconds: float | None = None) -> None:
    cells = f"{costs.mean():.2f} ± {sem(costs):.2f}", f"{gmean(costs):.2f}", str(np.sum(costs > PENALTY / 2))
    print(f"| {label} | {' | '.join(cells)} | {'' if seconds is None else round(seconds)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of published runtimes")
    parser.add_argument("--out", type=Path, default=Path("exdata/thesis-selection"), help="the result cache")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    table = build_table(arguments.data, arguments.out)
    by_problem, by_function = list(range(len(table))), [function for function, _ in PROBLEMS]
    tasks = {name: partial(validate_nested, table, learner, by_problem) for name, learner in LEARNERS.items()}
    tasks["SVM classification, forward selection outside the folds"] = partial(
        validate_after_selection, table, SVM
    )
    tasks["Extra-trees combined, whole functions held out"] = partial(
        validate_nested, table, replace(FOREST, approach="combined"), by_function
    )
    tasks["Extra-trees combined, with the single best as fallback"] = partial(
        validate_with_fallback, table, replace(FOREST, approach="combined")
    )
    results = run_cached_tasks(tasks, arguments.out / "learners", {}, arguments.jobs)
    print(f"{len(table)} problems, {len(table.algorithms)} solvers, {len(table.feature_names)} features")
    print("| Selector | Mean relative ERT | Geometric mean | Unsolved | CPU seconds |\n|---|---|---|---|---|")
    single_best = int(table.costs.mean(axis=0).argmin())
    print_row(f"Single best ({table.algorithms[single_best]})", table.costs[:, single_best])
    print_row("Virtual best, with the sample", table.costs.min(axis=1) + table.step_costs[:, 0])
    for name, result in zip(tasks, results, strict=True):
        print_row(name, np.array(result["costs"]), result["seconds"])


if __name__ == "__main__":
    main()
