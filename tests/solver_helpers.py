"""Test functions, and ways to run one solver without the probe and the other solvers."""

import math
from unittest import mock

import numpy as np
import pytest
from scipy.stats import special_ortho_group

from hybridopt import minimize
from hybridopt.portfolio import MEMBERS

PHASE = "isolated"
BOUNDS_4D = [(-5.0, 5.0)] * 4
ROTATION = special_ortho_group.rvs(4, random_state=0)
MINIMIZER = np.array([1.3, -2.1, 0.4, 2.6])  # of the functions below, whose minimum is 0


def evaluate_ellipsoid(x, condition_number=1e6):
    return float(np.geomspace(1, condition_number, 4) @ (ROTATION @ (x - MINIMIZER)) ** 2)


def evaluate_separable_rastrigin(x):
    return float(np.sum((x - MINIMIZER) ** 2 + 6 * (1 - np.cos(7 * (x - MINIMIZER)))))


def evaluate_rotated_rastrigin(x):
    return evaluate_separable_rastrigin(MINIMIZER + ROTATION @ (x - MINIMIZER))


def evaluate_l1_norm(x):
    return float(np.abs(ROTATION @ (x - MINIMIZER)).sum())


class SearchFinishedError(Exception):
    """Ends a run when the search under test returns."""


def run_one_search(solver, fun, bounds=BOUNDS_4D, budget=20_000, **options):
    """Run one search after the design. Return the result, and the number of the search's evaluations."""

    def run_search(context):
        yield from solver(context)
        raise SearchFinishedError

    with mock.patch.dict(MEMBERS, {PHASE: run_search}), pytest.raises(SearchFinishedError) as caught:
        minimize(fun, bounds, budget, solver=PHASE, **{"rng": 0} | options)
    result = caught.value.hybridopt_result
    return result, result.history.phase.count(PHASE)


def count_evaluations_to_target(solver, fun, target, bounds=BOUNDS_4D, budget=6000, seed_count=3):
    """Restart a solver after the design. Return its median evaluation count, which is inf for a miss."""

    def run_restarts(context):
        while True:
            context.evaluation_count = 0
            yield from solver(context)
            if not context.evaluation_count:  # as the scheduler does
                yield context.rng.random((1, context.d))

    counts = []
    for seed in range(seed_count):
        with mock.patch.dict(MEMBERS, {PHASE: run_restarts}):
            result = minimize(fun, bounds, budget, target=target, solver=PHASE, rng=seed)
        is_reached = result.fun <= target and result.history.phase[-1] == PHASE
        counts.append(result.history.phase.count(PHASE) if is_reached else math.inf)
    return np.median(counts)
