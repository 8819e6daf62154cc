"""Mixed problems in which the best continuous values depend on the integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint

from hybridopt import Choice, Integer, Real, Status, minimize

BOUNDS, INTEGRALITY = [(-5, 5)] * 6, [False] * 4 + [True] * 2
BEST_INTEGERS = np.array([2, -1])


def create_coupled_function(seed, outer_function=lambda q: q):
    """Its minimum is 0. A step of an integer alone raises it from any minimum of the other variables."""
    rng = np.random.default_rng(seed)
    center, shifts = rng.uniform(-2, 2, 4), rng.choice([-0.4, 0.4], (2, 4))
    A = np.linalg.qr(rng.normal(size=(4, 4)))[0] * [3, 5, 8, 12]

    def evaluate(x):
        offsets = x[4:] - BEST_INTEGERS
        return (
            outer_function(np.sum(((x[:4] - center + offsets @ shifts) @ A) ** 2)) + 0.3 * offsets @ offsets
        )

    return evaluate


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("x0", [None, [-4, -4, -4, -4, -4, 4]])
def test_coupled_quadratic_is_solved_in_few_evaluations(x0, seed):
    fun = create_coupled_function(seed)
    result = minimize(fun, BOUNDS, 6000, x0=x0, integrality=INTEGRALITY, target=1e-8, rng=seed)
    assert result.status is Status.TARGET and result.nfev < 350


@pytest.mark.parametrize("options", [{}, {"workers": map}, {"local": True, "x0": [0, 0, 0, 0, -3, 3]}])
def test_run_without_budget_ends_at_best_integers(options):
    fun = create_coupled_function(0, lambda q: q + 0.01 * q * q)
    result = minimize(fun, BOUNDS, integrality=INTEGRALITY, rng=0, **options)
    assert result.success and result.fun < 1e-10


def test_descent_moves_integers_beside_choice():
    fun = create_coupled_function(1)
    space = {f"x{i}": Real(-5, 5) for i in range(4)} | {"m": Integer(-5, 5), "n": Integer(-5, 5)}
    x0 = dict.fromkeys(space, 0) | {"m": -3, "kind": "b"}

    def evaluate(point):
        return fun(np.array([point[name] for name in space])) + 100 * (point["kind"] == "a")

    result = minimize(evaluate, space | {"kind": Choice(["a", "b"])}, x0=x0, local=True, rng=0)
    assert result.fun < 1e-10


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([1, 2, 7, 1000]), min_size=1, max_size=3), st.integers(0, 2), st.booleans())
def test_points_are_distinct_integers_within_bounds(widths, continuous_count, is_logarithmic):
    space = {f"n{i}": Integer(1, 1 + width, log=is_logarithmic) for i, width in enumerate(widths)}
    space |= {f"x{i}": Real(0, 1) for i in range(continuous_count)}
    points = []

    def evaluate(point):
        points.append(x := tuple(point.values()))
        return np.sum((np.cumsum(x) - 2.3) ** 2)

    minimize(evaluate, space, 150, rng=0)
    integers = np.array(points)[:, : len(widths)]
    assert (integers == np.rint(integers)).all() and ((integers >= 1) & (integers <= np.add(1, widths))).all()
    assert len(points) - len(set(points)) <= 2  # the test for noise


def test_constrained_descent_moves_integers():
    fun, constraint = create_coupled_function(2), LinearConstraint(np.ones(6), ub=20)
    x0 = [0, 0, 0, 0, -3, 3]
    result = minimize(fun, BOUNDS, x0=x0, integrality=INTEGRALITY, constraints=constraint, local=True, rng=0)
    assert result.fun < 1e-10
