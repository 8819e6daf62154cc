"""Results do not depend on units or offsets, and convergence is reported only at a minimum."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import NonlinearConstraint, rosen

from hybridopt import Status, minimize
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.options import parse_run_options
from hybridopt.core.problem import Problem
from hybridopt.core.search_space import SearchSpace
from hybridopt.engine.factory import create_engine
from hybridopt.scheduling.verification import LocalVerification

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
#: Each has the minimum 0.
FUNCTIONS = {
    "rosenbrock": (rosen, [-1.2, 1.0]),
    "ellipsoid": (lambda z: np.sum((ROTATION @ (z - 1)) ** 2 * [1, 1e3, 1e6]), [3.0, -2.0, 0.5]),
    "kink": (lambda z: abs(z[0] - 1) + 3 * abs(z[0] + z[1] - 2), [3.0, -2.0]),
}
#: Objective, start, constraint, its limits, and the minimum.
CONSTRAINED_PROBLEMS = {
    "disc": (lambda z: z[0] + z[1], [0.3, 0.2], lambda z: z @ z - 2, (-np.inf, 0), -2.0),
    "plane": (lambda z: z @ z, [3.0, -1.0], lambda z: z.sum() - 2, (0, 0), 2.0),
}
SCALES = st.integers(-15, 15).map(lambda exponent: 10.0**exponent)
SHIFTS = st.sampled_from([0.0, 1e2, -1e4])
HALF_WIDTHS = st.sampled_from([np.inf, 5.0, 1e9])
PROPERTY = settings(max_examples=10, derandomize=True, deadline=None, database=None)


def create_bounds(half_width, shift, scales):
    return [((shift - half_width) * scale, (shift + half_width) * scale) for scale in scales]


@PROPERTY
@given(
    st.sampled_from(list(FUNCTIONS)),
    st.lists(SCALES, min_size=3, max_size=3),
    SHIFTS,
    SCALES,
    SHIFTS,
    HALF_WIDTHS,
)
def test_minimum_is_found_in_any_units(name, scales, shift, value_scale, offset, half_width):
    function, start = FUNCTIONS[name]
    scales = np.array(scales[: len(start)])
    result = minimize(
        lambda x: value_scale * (function(x / scales - shift) + offset),
        create_bounds(half_width, shift, scales),
        x0=(np.array(start) + shift) * scales,
        rng=0,
    )
    assert result.status is Status.CONVERGED
    assert function(result.x / scales - shift) < 1e-5


@PROPERTY
@given(
    st.sampled_from(list(CONSTRAINED_PROBLEMS)), st.lists(SCALES, min_size=4, max_size=4), SHIFTS, HALF_WIDTHS
)
def test_constrained_minimum_is_found_in_any_units(name, scales, shift, half_width):
    function, start, constraint, limits, expected = CONSTRAINED_PROBLEMS[name]
    value_scale, constraint_scale, scales = scales[0], scales[1], np.array(scales[2:])
    result = minimize(
        lambda x: value_scale * function(x / scales - shift),
        create_bounds(half_width, shift, scales),
        800,
        x0=(np.array(start) + shift) * scales,
        constraints=NonlinearConstraint(lambda x: constraint_scale * constraint(x / scales - shift), *limits),
        rng=0,
    )
    z = result.x / scales - shift
    assert result.success
    assert (function(z), constraint(z)) == pytest.approx((expected, 0), abs=1e-4)


@pytest.mark.parametrize(("half_width", "x0"), [(1e12, [-1.2, 1]), (1e8, None)])
def test_wide_bounds_do_not_cause_false_convergence(half_width, x0):
    result = minimize(rosen, [(-half_width, half_width)] * 2, x0=x0, rng=0)
    assert result.status is Status.CONVERGED and result.fun < 1e-10


@pytest.mark.parametrize("x0", [[1e-16, 1], [0, 0]])
def test_variable_of_tiny_scale_is_resolved(x0):
    result = minimize(lambda x: (x[0] / 1e-16 - 3) ** 2 + (x[1] - 2) ** 2, x0=x0, rng=0)
    assert result.x == pytest.approx([3e-16, 2], rel=1e-6, abs=0)


@pytest.mark.parametrize("budget", [None, 2000])
def test_line_fit_against_timestamps_reaches_least_squares_solution(budget):
    times = 1.7e9 + np.linspace(0, 3600, 50)
    data = 0.3 + 2e-5 * (times - times[0]) + np.random.default_rng(0).normal(0, 1e-3, 50)
    expected = np.polyfit(times - times[0], data, 1, full=True)[1][0]
    result = minimize(lambda p: np.sum((p[0] + p[1] * times - data) ** 2), None, budget, x0=[0, 0], rng=0)
    assert result.fun == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("function", [lambda x: x[0], lambda x: -np.exp(x[0]), lambda x: -np.log1p(x @ x)])
def test_unbounded_function_is_no_success(function):
    with np.errstate(over="ignore"):
        result = minimize(function, x0=[0.0], rng=0)
    assert (result.status, result.success) == (Status.UNBOUNDED, False)


def test_default_cap_is_no_success(monkeypatch):
    monkeypatch.setattr("hybridopt.core.options.DEFAULT_BUDGET_PER_DIMENSION", 10)
    result = minimize(rosen, [(-3, 3)] * 2, rng=0)
    assert (result.status, result.success) == (Status.BUDGET, False)
    assert "before convergence" in result.message


def test_verification_of_true_minimum_is_cheap():
    result = minimize(lambda x: 1 + np.sum((ROTATION @ (x - 1)) ** 2 * [1, 10, 100]), [(-5, 5)] * 3, rng=0)
    assert 0 < result.history.phase.count("verify") < 15 * 3


@pytest.mark.parametrize("factor", [1e9, 1e15, 1e20])
def test_local_run_leaves_the_valley_of_a_start_that_is_far_too_large(factor):
    result = minimize(rosen, x0=[-1.2 * factor, factor], local=True, rng=0)
    assert result.x == pytest.approx([1, 1], abs=1e-5) and result.nfev < 1500


def test_unresolved_valley_far_from_the_origin_is_not_converged():
    result = minimize(lambda x: rosen(x - 1e6), None, 1500, x0=[-1.2e15, 1e15], local=True, rng=0)
    assert result.status is not Status.CONVERGED


@pytest.mark.parametrize("budget", [600, 800, 1000])
def test_change_of_region_leaves_budget_for_last_verification(budget):
    result = minimize(lambda x: np.sum((x - 1e6) ** 2), x0=[1.0, 1.0], budget=budget, rng=0)
    assert result.verdict.is_verified


def count_verification_evaluations(stops_on_stall):
    """Verify a point among tiny ripples on every scale, after a large gain."""

    def evaluate_ripples(x):
        z = (x + 0.5 * np.roll(x, 1)) * 3.0 ** np.arange(30)[:, None]
        return float(np.abs(np.sin(z)).sum(axis=1) @ 0.6 ** np.arange(30))

    problem, x = Problem(SearchSpace([(1, 9)] * 4)), np.array([2.0, 3, 5, 7])
    evaluations = [(np.ones(4), Evaluation(1e6), "given"), (x, Evaluation(evaluate_ripples(x)), "given")]
    engine = create_engine(problem, parse_run_options(problem, 4000), 0, prior_evaluations=evaluations)
    engine.resume_with_task(LocalVerification(engine.state).request_points(1600, stops_on_stall))
    while trial := engine.ask():
        engine.tell(trial, Evaluation(evaluate_ripples(trial.x)))
    return engine.counters.evaluation_count


def test_stalled_verification_stops_after_one_round():
    assert count_verification_evaluations(True) < 250 < count_verification_evaluations(False) / 2


@pytest.mark.parametrize(
    ("fun", "x0", "expected"),
    [
        (lambda x: np.sqrt(1 - x @ x) + 3 * x[0] + 4 * x[1], [-0.3, -0.3], [-0.6, -0.8]),
        (lambda x: np.sqrt(x.sum() - 1) + [1, 2, 2] @ x**2, [2, 2, 2], [0.5, 0.25, 0.25]),
    ],
)
@np.errstate(invalid="ignore")
def test_minimum_is_located_along_edge_with_infinite_slope(fun, x0, expected):
    result = minimize(fun, x0=x0, local=True, rng=0)

    assert result.success
    assert result.x == pytest.approx(expected, rel=3e-4)
