"""The behaviour that all adapters share, compared with SciPy's own functions."""

import inspect
import math

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, rosen
from scipy_problems import (
    ANNULUS,
    OPTIMIZERS,
    SEEDED_OPTIMIZERS,
    START,
    evaluate_quadratic,
    evaluate_quadratic_gradient,
    run_optimizer,
)

import hybridopt
import hybridopt.scipy as adapters


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_signature_matches_scipy(name):
    def list_parameters(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert list_parameters(adapters) == list_parameters(optimize)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("minimize", {}),
        (
            "minimize",
            {
                "args": 2.0,
                "jac": evaluate_quadratic_gradient,
                "method": "L-BFGS-B",
                "bounds": Bounds(-1, 1.5),
            },
        ),
        ("minimize", {"method": "SLSQP", "constraints": {"type": "eq", "fun": lambda x: x[0] - 2 * x[1]}}),
        ("minimize", {"method": "Nelder-Mead", "tol": 1e-8, "options": {"maxiter": 200, "adaptive": True}}),
        ("differential_evolution", {}),
        ("differential_evolution", {"args": [2.0], "strategy": "rand1exp", "x0": START, "seed": 1}),
        ("differential_evolution", {"constraints": LinearConstraint([1, 1], 2), "init": "sobol"}),
        ("differential_evolution", {"integrality": [True, False], "args": (1.2,)}),
        ("dual_annealing", {"maxiter": 200}),
        (
            "dual_annealing",
            {"args": (2.0,), "maxiter": 100, "minimizer_kwargs": {"jac": evaluate_quadratic_gradient}},
        ),
        ("shgo", {}),
        ("shgo", {"constraints": {"type": "ineq", "fun": lambda x: x[0] - 1}, "sampling_method": "sobol"}),
        ("direct", {"args": (2.0,)}),
        ("direct", {"f_min": 1, "f_min_rtol": 1e-6}),
        ("basinhopping", {"niter": 10}),
        ("basinhopping", {"niter": 5, "minimizer_kwargs": {"bounds": [(1, 3), (None, 0)], "args": (0.2,)}}),
    ],
)
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_solution_and_fields_match_scipy(name, options):
    calls = []

    def record_call(x, *args):
        calls.append(x)
        return evaluate_quadratic(x, *args)

    expected, result = (
        run_optimizer(optimize, name, **options),
        run_optimizer(adapters, name, record_call, **options),
    )
    assert result.success and result.nfev == len(calls)
    assert result.fun <= expected.fun + 1e-6 and result.x == pytest.approx(expected.x, abs=0.02)
    for field in expected.keys() - {"final_simplex", "jac"}:
        assert np.ndim(result[field]) == np.ndim(expected[field]), field


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("minimize", {"options": {"maxfev": 7}}, 7),
        ("minimize", {"options": {"maxfun": 1}}, 1),
        ("minimize", {"options": {"maxiter": 3}}, 18),
        ("differential_evolution", {"maxiter": 1, "popsize": 4}, 16),
        ("dual_annealing", {"maxfun": 20}, 20),
        ("direct", {"maxfun": 20}, 20),
        ("direct", {"maxiter": 2}, 16),
        ("shgo", {"options": {"maxfev": 10}}, 10),
    ],
)
def test_evaluation_limit_holds_and_is_failure(name, options, limit):
    result = run_optimizer(adapters, name, rosen, **options)
    assert 0 < result.nfev <= limit and not result.success


@pytest.mark.parametrize("name", SEEDED_OPTIMIZERS)
def test_every_seed_type_reproduces_run(name):
    def record_points(**seed):
        options = {"niter": 2} if name == "basinhopping" else {"maxiter": 3}
        return run_optimizer(adapters, name, **options, **seed).history.x.tobytes()

    for create_seed in (int, np.random.default_rng, np.random.RandomState):
        assert (
            record_points(seed=create_seed(1))
            == record_points(rng=create_seed(1))
            != record_points(rng=create_seed(2))
        )
    state = np.random.get_state()
    first = record_points(rng=None)
    np.random.set_state(state)
    assert record_points(rng=None) == first != record_points(rng=None)
    with pytest.raises(TypeError, match="both"):
        record_points(rng=1, seed=1)


@pytest.mark.parametrize("name", ["differential_evolution", "shgo"])
def test_workers_evaluate_points(name):
    batch_sizes = []

    def map_points(fun, points):
        batch_sizes.append(len(points))
        return map(fun, points)

    result = run_optimizer(adapters, name, workers=map_points, constraints=ANNULUS)
    assert result.success and sum(batch_sizes) > result.nfev / 2 and 4 <= result.x @ result.x <= 9


def test_unsupported_arguments_are_refused():
    with pytest.raises(ValueError, match="take_step"):
        run_optimizer(
            adapters, "basinhopping", take_step=np.flip, minimizer_kwargs={"method": hybridopt.method}
        )
    with pytest.raises(ValueError, match="keep_feasible"):
        run_optimizer(adapters, "minimize", constraints=LinearConstraint([1, 1], 0, keep_feasible=True))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_no_finite_value_is_failure(name):
    limit = {"minimize": {"options": {"maxfev": 50}}, "shgo": {"options": {"maxfev": 50}}}
    options = limit.get(name, {"niter": 1} if name == "basinhopping" else {"maxiter": 2})
    result = run_optimizer(adapters, name, lambda x: math.nan, **options)
    assert not result.success and "No finite value" in str(result.message)


@pytest.mark.parametrize("name", ["minimize", "differential_evolution", "basinhopping"])
def test_only_disp_prints(name, capsys):
    run_optimizer(adapters, name)
    assert not capsys.readouterr().out
    run_optimizer(adapters, name, **({"options": {"disp": True}} if name == "minimize" else {"disp": True}))
    assert "1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("minimize", {"options": {"maxfev": 0}}),
        ("dual_annealing", {"maxfun": 0}),
        ("direct", {"maxfun": 0}),
        ("shgo", {"options": {"maxev": 0.5}}),
    ],
)
def test_evaluation_limit_below_one_is_refused(name, options):
    points = []
    with pytest.raises(ValueError, match=r"max(fev|fun|ev) must be a number of at least 1"):
        run_optimizer(adapters, name, points.append, **options)
    assert not points


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("minimize", {}),
        ("minimize", {"method": "COBYQA"}),
        ("basinhopping", {}),
        ("basinhopping", {"niter": 0}),
        ("shgo", {}),
    ],
)
def test_unbounded_function_is_failure(name, options):
    start = [(None, None)] * 2 if name == "shgo" else START
    result = getattr(adapters, name)(sum, start, **options)
    assert not result.success and result.get("status") != 0
    assert "niter" in options or "no minimum" in str(result.message)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_minus_infinity_is_failure(name):
    result = run_optimizer(adapters, name, lambda x: -math.inf if x[0] < -1 else x[0])
    assert not result.success and "no minimum" in str(result.message)


@pytest.mark.parametrize("limit", [3, 10, 30, 100])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_success_at_limit_implies_local_minimum(name, limit):
    options = {
        "differential_evolution": {"maxiter": limit, "popsize": 2},
        "dual_annealing": {"maxiter": limit, "no_local_search": True},
        "basinhopping": {"niter": limit // 30},
        "direct": {"maxfun": 4 * limit},
    }.get(name, {"options": {"maxfev": 4 * limit}})
    result = run_optimizer(adapters, name, lambda x: 1e6 + rosen(x), **options)
    assert not result.success or result.x == pytest.approx([1, 1], abs=2e-3)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_series_of_length_one_is_accepted_as_value(name):
    pandas = pytest.importorskip("pandas")
    assert run_optimizer(
        adapters, name, lambda x: pandas.Series([evaluate_quadratic(x)])
    ).fun == pytest.approx(1)
