"""Constraints: their input formats, and the feasibility of the result."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

from hybridopt import Optimizer, Status, minimize
from hybridopt.portfolio import MEMBERS

BOUNDS = [(-5, 5)] * 2
DISC = NonlinearConstraint(lambda x: x @ x, -np.inf, 2)  # x + y has its minimum at (-1, -1)


def evaluate_distance(x):
    return (x[0] - 2) ** 2 + (x[1] - 2) ** 2


def fail_if_called(x):
    raise AssertionError("an evaluation was spent")


@pytest.mark.parametrize(
    "constraints",
    [
        LinearConstraint([[1, 1]], ub=2),
        LinearConstraint(csr_array([[1.0, 1.0]]), 2, 2),
        [NonlinearConstraint(lambda x: [x[0] + x[1], x[0]], [-9, -np.inf], [2, np.inf])],
        NonlinearConstraint(lambda x: x @ x, 2, 2),
        {"type": "ineq", "fun": lambda x, upper: upper - x.sum(), "args": (2,)},
        ({"type": "eq", "fun": lambda x: x - 1},),
        [{"type": "eq", "fun": lambda x: x[0] - x[1]}, DISC],
        Bounds(-1, 1),
    ],
)
def test_constraint_formats_are_satisfied(constraints):
    result = minimize(evaluate_distance, BOUNDS, 150, constraints=constraints, rng=0)
    assert result.success and result.maxcv <= 1e-8
    assert result.x == pytest.approx([1, 1], abs=1e-5)
    assert result.fun == evaluate_distance(result.x)


def test_inequality_is_satisfied_without_tolerance():
    for seed in range(5):
        result = minimize(sum, BOUNDS, 200, constraints=DISC, rng=seed)
        assert result.x @ result.x <= 2 and result.fun == pytest.approx(-2, abs=1e-9)


def test_fun_can_return_constraints():
    def simulate(x):
        return evaluate_distance(x), [x.sum() - 2]

    assert minimize(simulate, BOUNDS, 80, constraints=True, rng=0).x == pytest.approx([1, 1], abs=1e-5)
    equal = NonlinearConstraint(None, 4, 4)
    assert minimize(simulate, BOUNDS, 80, constraints=equal, rng=0).x == pytest.approx([3, 3], abs=1e-5)
    mixed = [LinearConstraint([1, 0], ub=0), True]
    assert minimize(simulate, BOUNDS, 80, constraints=mixed, rng=0).x == pytest.approx([0, 2], abs=1e-5)


@pytest.mark.parametrize("jac", [None, np.ones_like])
def test_constraints_are_called_once_per_point(jac):
    calls = Counter()

    def evaluate_disc(x):
        calls[x.tobytes()] += 1
        return 2 - x @ x

    result = minimize(sum, BOUNDS, 500, constraints={"type": "ineq", "fun": evaluate_disc}, jac=jac, rng=0)
    assert len(calls) == calls.total() >= result.nfev
    assert jac or len(calls) == result.nfev


@pytest.mark.parametrize("solver", MEMBERS)
def test_solver_satisfies_constraints(solver):
    result = minimize(sum, BOUNDS, 300 if solver != "gp" else 60, constraints=DISC, solver=solver, rng=0)
    assert result.maxcv <= 1e-8 and result.fun < -1.5


def test_infeasible_problem_reports_smallest_violation():
    contradictory = [LinearConstraint([1, 0], lb=1), LinearConstraint([1, 0], ub=-1)]
    result = minimize(evaluate_distance, BOUNDS, 300, constraints=contradictory, rng=0)
    assert not result.success and result.status is Status.INFEASIBLE
    assert result.maxcv == result.history.maxcv.min() == pytest.approx(1, abs=1e-3)


def test_infeasible_point_does_not_reach_target():
    result = minimize(sum, BOUNDS, 300, constraints=DISC, target=-1.99, x0=[-4, -4], rng=0)
    assert result.status is Status.TARGET and result.maxcv <= 1e-8


@pytest.mark.parametrize(("cost", "limit"), [(1e-30, 1), (1e200, 1), (1, 1e-12), (1, 1e12)])
def test_solution_is_invariant_to_units(cost, limit):
    disc = NonlinearConstraint(lambda x: limit * (x @ x), -np.inf, 2 * limit)
    with np.errstate(all="raise"):
        result = minimize(lambda x: cost * x.sum(), BOUNDS, 200, constraints=disc, rng=0)
    assert result.x == pytest.approx([-1, -1], abs=1e-3)


def test_failed_evaluations_are_skipped():
    def simulate(x):
        return math.nan if x[0] > 1.2 else (evaluate_distance(x), math.nan if x[1] > 1.2 else x.sum() - 2)

    result = minimize(simulate, BOUNDS, 300, x0=[4, 4], constraints=True, rng=0)
    assert result.nfail and result.x == pytest.approx([1, 1], abs=1e-4)


def test_hock_schittkowski_71_is_solved_in_100_evaluations():
    constraints = [NonlinearConstraint(np.prod, 25, np.inf), NonlinearConstraint(lambda x: x @ x, 40, 40)]
    result = minimize(
        lambda x: x[0] * x[3] * x[:3].sum() + x[2],
        [(1, 5)] * 4,
        100,
        x0=[1, 5, 5, 1],
        constraints=constraints,
        rng=0,
    )
    assert result.success and result.fun == pytest.approx(17.0140173, abs=1e-6)


def test_oscillating_constraint_does_not_stall_local_search():
    def simulate(x):
        z = x + 0.01 * np.sin(40 * x)  # bijective, so there is still a single minimum, of 4
        return z @ z, 4 - z.sum()

    runs = [minimize(simulate, [(-5, 5)] * 4, 500, constraints=True, rng=seed) for seed in range(3)]
    assert np.median([result.fun for result in runs]) == pytest.approx(4, abs=1e-6)


def test_integer_solution_matches_milp():
    rng = np.random.default_rng(0)
    profit, limits = rng.uniform(1, 9, 5), LinearConstraint(rng.uniform(1, 9, (2, 5)), ub=[61, 47])
    integrality = [1, 1, 1, 1, 0]
    exact = optimize.milp(-profit, constraints=limits, integrality=integrality, bounds=Bounds(0, 9))
    result = minimize(
        profit.dot, [(0, 9)] * 5, 300, constraints=limits, integrality=integrality, maximize=True, rng=0
    )
    assert result.fun == pytest.approx(-exact.fun)


def test_constraints_work_with_named_parameters_and_ask_tell():
    limit = {"type": "ineq", "fun": lambda p: 1 - p["a"]}
    prior_evaluations = [{"a": 3.0}], [-3.0]
    result = minimize(
        lambda p: -p["a"], {"a": (0, 5)}, 30, constraints=limit, evaluated=prior_evaluations, rng=0
    )
    assert result.x["a"] == pytest.approx(1) and result.history.maxcv[0] == 2

    optimizer = Optimizer(BOUNDS, 200, constraints=True, rng=0)
    while not optimizer.done:
        points = optimizer.ask(3)
        optimizer.tell(points, [(x.sum(), x @ x - 2) for x in points])
    assert optimizer.result().fun == pytest.approx(-2, abs=1e-4)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (lambda x: x[0], "must be a LinearConstraint"),
        ({"type": "<=", "fun": sum}, "'eq' or 'ineq'"),
        ({"type": "eq"}, "callable 'fun'"),
        (LinearConstraint([[1, 1, 1]], 0), "each of 2 variables"),
        (NonlinearConstraint(sum, 1, 0), "no finite value satisfies"),
        (NonlinearConstraint(sum, np.nan, 0), "no finite value satisfies"),
        (NonlinearConstraint(sum, 0, 1, keep_feasible=True), "keep_feasible"),
        ([True, True], "only one"),
    ],
)
def test_invalid_constraints_are_rejected_before_evaluation(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(fail_if_called, BOUNDS, 10, constraints=constraints)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (True, r"must return \(value, constraints\)"),
        ({"type": "ineq", "fun": lambda x: x[0] > 0}, "real numbers"),
        ({"type": "ineq", "fun": lambda x: None}, "real numbers"),
        (NonlinearConstraint(lambda x: x, [0, 0, 0], 1), "2 values, but has 3 limits"),
        (NonlinearConstraint(lambda x: x[x > -1], 0, 1), "at an earlier point"),
    ],
)
def test_invalid_constraint_output_is_rejected(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(evaluate_distance, BOUNDS, 300, constraints=constraints, rng=0)
