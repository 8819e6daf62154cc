"""The quasi-Newton search, the bundle method and SQP."""

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import NonlinearConstraint, rosen, rosen_der
from scipy.special import expit
from solver_helpers import (
    MINIMIZER,
    evaluate_ellipsoid,
    evaluate_l1_norm,
    evaluate_separable_rastrigin,
    run_one_search,
)

from hybridopt import Optimizer, Status, minimize, minimize_residuals
from hybridopt.portfolio import MEMBERS
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.local.bundle import UnconstrainedBundleSearch
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch, TerminationReason
from hybridopt.portfolio.local.sqp import SqpSearch

X0 = [0.5] * 4  # evaluated first, so it has the index 0
BALL = NonlinearConstraint(lambda x: x @ x, -np.inf, 9)


def run_quasi_newton(context):
    search = QuasiNewtonSearch(context, 0)
    while not search.termination_reason:
        yield from search.run_iteration()
    return search


def run_local_search(context):
    return descend(context, context.best)


@pytest.mark.parametrize(("fun", "evaluation_limit"), [(rosen, 240), (evaluate_ellipsoid, 230)])
def test_quasi_newton_converges_within_evaluation_limit(fun, evaluation_limit):
    def run_search(context):
        assert (yield from run_quasi_newton(context)).termination_reason is TerminationReason.CONVERGED

    result, evaluation_count = run_one_search(run_search, lambda x: 1 + fun(x), x0=X0)
    assert fun(result.x) < 1e-13 and evaluation_count <= evaluation_limit


def test_bundle_method_converges_where_quasi_newton_stalls():
    def run_search(context):
        start = QuasiNewtonSearch(context, context.best)
        while not (start.is_nonsmooth or start.termination_reason):
            yield from start.run_iteration()
        assert context.lowest > 1 + 1e-6
        bundle_search = UnconstrainedBundleSearch(start)
        yield from bundle_search.run()
        convergence_flags.append(bundle_search.has_converged)

    convergence_flags = []  # the rounding of f decides which of its criteria ends the search
    runs = [run_one_search(run_search, lambda x: 1 + evaluate_l1_norm(x), rng=seed) for seed in range(8)]
    assert np.median([evaluate_l1_norm(result.x) for result, _ in runs]) < 1e-10
    assert np.median([evaluation_count for _, evaluation_count in runs]) <= 320
    assert any(convergence_flags)


def evaluate_distance(x):
    """On the ball |x| <= 3 in six variables, its minimum is 1."""
    return np.sum((x - 4 * np.arange(1, 7) / np.sqrt(91)) ** 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("outside_value", [np.nan, np.inf, 1e10])
def test_minimum_on_edge_of_failing_region_is_precise(outside_value, seed):
    def evaluate(x):
        return evaluate_distance(x) if x @ x <= 9 else outside_value

    assert minimize(evaluate, [(-5, 5)] * 6, 6000, target=1 + 1e-8, rng=seed).status is Status.TARGET


def test_run_without_budget_follows_edge_of_failing_region():
    result = minimize(lambda x: evaluate_distance(x) if x @ x <= 9 else np.nan, x0=np.zeros(6), rng=0)
    assert result.fun == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("options", [{"budget": 6000}, {"local": True}])
def test_run_with_constraints_follows_edge_of_failing_region(options):
    result = minimize(
        lambda x: evaluate_distance(x) if x @ x <= 9 else np.nan,
        x0=np.zeros(6),
        constraints=NonlinearConstraint(lambda x: x[0], -np.inf, 4.5),
        rng=0,
        **options,
    )
    assert result.fun == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimension", [2, 3, 4])
def test_boolean_constraint_holds_at_precise_minimum(dimension, seed):
    constraint = NonlinearConstraint(lambda x: float(x.sum() > dimension), -np.inf, 0.5)
    result = minimize(
        lambda x: np.mean((x - 2) ** 2), [(-5, 5)] * dimension, constraints=constraint, rng=seed
    )
    assert result.x.sum() <= dimension and result.fun == pytest.approx(1, abs=1e-6)


def test_stiff_one_sided_residual_is_not_taken_for_jitter():
    target = 4 * np.arange(1, 8) / np.sqrt(140)
    result = minimize_residuals(
        lambda x: np.append(x - target, 1e6 * max(np.linalg.norm(x) - 3, 0)), x0=np.full(7, -4.0), rng=0
    )
    assert result.fun == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weight", [1e8, 1e12])
def test_minimum_beside_stiff_penalty_is_precise(weight, seed):
    def evaluate(x):
        return evaluate_distance(x) + weight * max(np.linalg.norm(x) - 3, 0) ** 2

    assert minimize(evaluate, [(-5, 5)] * 6, 3000, target=1 + 1e-7, rng=seed).status is Status.TARGET


def test_sqp_solves_hock_schittkowski_71_within_evaluation_limit():
    def run_search(context):
        search = SqpSearch(context, 0, stop_if_dominated=False)
        yield from search.run()
        assert search.has_converged

    constraints = [NonlinearConstraint(np.prod, 25, np.inf), NonlinearConstraint(lambda x: x @ x, 40, 40)]
    result, evaluation_count = run_one_search(
        run_search,
        lambda x: x[0] * x[3] * x[:3].sum() + x[2],
        [(1, 5)] * 4,
        x0=[1, 5, 5, 1],
        constraints=constraints,
    )
    assert result.fun == pytest.approx(17.0140173, abs=1e-6)  # Hock and Schittkowski (1981)
    assert evaluation_count <= 100


@pytest.mark.parametrize("offset", [1e3, -1e6, 1e9, 1e12])
@pytest.mark.parametrize(
    ("solver", "fun", "options"),
    [
        pytest.param(run_local_search, rosen, {"x0": X0}, id="quasi-newton"),
        pytest.param(run_local_search, rosen, {"x0": X0, "jac": rosen_der}, id="exact-gradient"),
        pytest.param(run_local_search, evaluate_l1_norm, {}, id="bundle"),
        pytest.param(run_local_search, rosen, {"x0": X0, "constraints": BALL}, id="sqp"),
        pytest.param(MEMBERS["cma"], lambda x: np.sum(np.cosh(x - MINIMIZER) - 1), {}, id="cma"),
        pytest.param(MEMBERS["step"], evaluate_separable_rastrigin, {}, id="step"),
    ],
)
def test_offset_of_f_limits_accuracy_only_by_rounding(solver, fun, options, offset):
    def run_search(context):
        yield from solver(context)
        context.evaluation_count = 0
        if solver is MEMBERS["cma"]:  # its next time slice
            yield from solver(context)

    result, _ = run_one_search(run_search, lambda x: fun(x) + offset, **options)
    assert fun(result.x) < 100 * np.spacing(abs(offset))


def create_smooth_problem(name, d):
    """Return a function that gives its value and gradient."""
    rng = np.random.default_rng(0)
    A, center, weights = rng.normal(size=(2 * d, d)), rng.normal(size=d), np.arange(1, d + 1)
    labels = np.sign(A @ center + rng.normal(size=2 * d))

    def evaluate_logistic_loss(x):
        margins = labels * (A @ x)
        return np.logaddexp(0, -margins).sum() + 0.1 * x @ x, 0.2 * x - (labels * expit(-margins)) @ A

    def evaluate_separable_huber_loss(x):
        norms = np.hypot(1, x - 30 * center)
        return weights @ norms, weights * (x - 30 * center) / norms

    return {
        "rosenbrock": lambda x: (rosen(x), rosen_der(x)),
        "logistic": evaluate_logistic_loss,
        "distant-huber": evaluate_separable_huber_loss,
    }[name]


@pytest.mark.parametrize(
    ("name", "d", "interval", "returns_gradient"),
    [
        ("rosenbrock", 100, None, False),
        ("rosenbrock", 20, (0, 2), True),
        ("logistic", 200, None, True),
        ("logistic", 200, (-0.5, 0.5), False),
        ("distant-huber", 100, None, True),
    ],
)
def test_exact_gradient_needs_about_as_many_calls_as_lbfgsb(name, d, interval, returns_gradient):
    evaluate, bounds, values = create_smooth_problem(name, d), interval and [interval] * d, []

    def record_value(x):
        value, gradient = evaluate(x)
        values.append(value)
        return value, gradient

    options = {"ftol": 1e-15, "gtol": 1e-10}
    optimize.minimize(record_value, np.zeros(d), jac=True, bounds=bounds, method="L-BFGS-B", options=options)
    target = min(values) + 1e-10 * (values[0] - min(values))
    expected_count = np.argmax(np.array(values) <= target) + 1

    fun, jac = (evaluate, True) if returns_gradient else (lambda x: evaluate(x)[0], lambda x: evaluate(x)[1])
    result = minimize(fun, bounds, 4 * expected_count, x0=np.zeros(d), jac=jac, target=target, rng=0)
    assert result.status is Status.TARGET and result.nfev <= 1.6 * expected_count


def test_separable_function_with_exact_gradient_is_still_searched_globally():
    def compute_gradient(x):
        return 2 * (x - MINIMIZER) + 42 * np.sin(7 * (x - MINIMIZER))

    result = minimize(
        evaluate_separable_rastrigin, [(-5, 5)] * 4, 600, jac=compute_gradient, target=1e-8, rng=0
    )
    assert (result.status, result.solver) == (Status.TARGET, "step")


def test_parallel_step_shares_its_batch_with_the_next_gradient():
    round_count = 0
    for seed in range(4):
        optimizer, values = Optimizer([(-5, 5)] * 3, 3000, rng=seed), [np.inf]
        while min(values) > 1e-8:
            points = optimizer.ask(4)
            optimizer.tell(points, values := [rosen(x) for x in points])
            round_count += 1
    assert round_count < 205  # about 190; separate batches take 220
