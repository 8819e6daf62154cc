"""Performance metrics for sets of runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt.bench.experiment import BenchmarkRun

MISS_PENALTY = 10  # a missed target costs this many budgets


class ErtRow(NamedTuple):
    """A row of ert.csv. The field names are its header."""

    solver: str
    function: int
    dimension: int
    precision: float
    runs: int
    successes: int
    ert: float
    relative_ert: float  # to the best solver of the experiment; inf without a success


def group_runs(runs: Iterable[BenchmarkRun], *fields: str) -> dict[Any, list[BenchmarkRun]]:
    groups, get_key = defaultdict(list), attrgetter(*fields)
    for run in runs:
        groups[get_key(run)].append(run)
    return dict(groups)


def compute_geometric_mean(values: ArrayLike) -> float:
    return float(np.exp(np.mean(np.log(values))))


def pad_hits(hits: Sequence[int], target_count: int) -> FloatArray:
    """Return one runtime per target: `hits`, followed by inf for each missed target."""
    return np.array([*hits, *[math.inf] * (target_count - len(hits))])


def compute_penalized_mean(runtimes: ArrayLike, budget: ArrayLike) -> float:
    """Return the geometric mean of `runtimes`, each limited to `MISS_PENALTY * budget`. A miss is inf."""
    return compute_geometric_mean(np.minimum(runtimes, np.multiply(MISS_PENALTY, budget)))


def compute_runtimes(runs: Sequence[BenchmarkRun], precisions: Iterable[float]) -> FloatArray:
    """Return evaluations per dimension, of shape (runs, precisions), with inf for a miss."""
    return np.array([[run.get_runtime(p) / run.dimension for run in runs] for p in precisions]).T


def expected_runtime(runs: Sequence[BenchmarkRun], precision: float) -> float:
    """Compute the expected runtime (ERT) of runs on instances of one function.

    Parameters
    ----------
    runs : sequence of BenchmarkRun
    precision : float
        The target for f - f_opt; one of COCO's targets.

    Returns
    -------
    float
        The evaluations of all runs, each until it reached `precision`, divided by the number of runs that
        reached it; inf if none did.
    """
    success_count = _count_successes(runs, precision)
    evaluation_count = sum(min(run.get_runtime(precision), run.evaluations) for run in runs)
    return evaluation_count / success_count if success_count else math.inf


def compute_cost(runs: Sequence[BenchmarkRun], precisions: Iterable[float]) -> float:
    """Compute the geometric mean of evaluations per dimension, over runs and precisions.

    Parameters
    ----------
    runs : sequence of BenchmarkRun
    precisions : iterable of float
        Targets for f - f_opt; each is one of COCO's targets.

    Returns
    -------
    float
        The mean, in which a missed target counts as `MISS_PENALTY` budgets.
    """
    budgets = [[run.budget / run.dimension] for run in runs]
    return compute_penalized_mean(compute_runtimes(runs, precisions), budgets)


def compute_ert_rows(runs: Sequence[BenchmarkRun], precision: float) -> list[ErtRow]:
    rows = []
    for (dimension, function), problem_runs in sorted(group_runs(runs, "dimension", "function").items()):
        groups = group_runs(problem_runs, "solver")
        erts = {solver: expected_runtime(group, precision) for solver, group in groups.items()}
        for solver, ert in erts.items():
            run_count, success_count = len(groups[solver]), _count_successes(groups[solver], precision)
            ratio = ert / min(erts.values()) if success_count else math.inf
            rows.append(ErtRow(solver, function, dimension, precision, run_count, success_count, ert, ratio))
    return rows


def _count_successes(runs: Iterable[BenchmarkRun], precision: float) -> int:
    return sum(run.get_runtime(precision) < math.inf for run in runs)
