import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import LinearConstraint, NonlinearConstraint, least_squares
from scipy.optimize import minimize as scipy_minimize

from hybridopt import Choice, Integer, Optimizer, Real, Status, minimize, minimize_residuals
from hybridopt._utils import jit
from hybridopt.core import residual_cache

TIMES = np.linspace(0, 4, 30)
DATA = 3 * np.exp(-1.3 * TIMES) + 0.5 + np.random.default_rng(0).normal(0, 0.03, TIMES.size)
BOUNDS = [(0, 10), (0, 5), (-2, 2)]


def compute_residuals(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2] - DATA


def compute_jacobian(p):
    decay = np.exp(-p[1] * TIMES)
    return np.column_stack([decay, -p[0] * TIMES * decay, np.ones(TIMES.size)])


def compute_errors(J, variance):
    return np.sqrt(variance * np.linalg.inv(J.T @ J).diagonal())


REFERENCE = least_squares(compute_residuals, [3, 1, 0], compute_jacobian, xtol=1e-15, ftol=1e-15, gtol=1e-15)
MINIMUM = 2 * REFERENCE.cost
ERRORS = compute_errors(REFERENCE.jac, MINIMUM / (TIMES.size - 3))


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": BOUNDS},
        {"bounds": BOUNDS, "budget": 60},
        {"bounds": BOUNDS, "budget": 400},
        {"bounds": BOUNDS, "budget": 600, "solver": "cma"},
        {"x0": [1, 1, 1]},
        {"bounds": BOUNDS, "jac": compute_jacobian},
    ],
)
def test_minimum_and_standard_errors_match_exact_jacobian(options):
    result = minimize_residuals(compute_residuals, rng=0, **options)
    assert result.success
    assert result.fun == pytest.approx(MINIMUM, rel=1e-9)
    np.testing.assert_array_equal(result.residuals, compute_residuals(result.x))
    np.testing.assert_allclose(result.standard_errors, ERRORS, rtol=1e-4)
    assert (result.degrees_of_freedom, result.other_minima) == (27, [])


def test_residuals_need_far_fewer_evaluations_than_their_sum():
    options = {"bounds": BOUNDS, "target": MINIMUM * (1 + 1e-7), "rng": 0}
    result = minimize_residuals(compute_residuals, **options)
    assert result.status is Status.TARGET
    assert result.nfev <= min(30, minimize(lambda p: np.sum(compute_residuals(p) ** 2), **options).nfev / 2)


def test_jacobian_from_fun_replaces_differences():
    result = minimize_residuals(
        lambda p: (compute_residuals(p), compute_jacobian(p)),
        BOUNDS,
        jac=True,
        target=MINIMUM * 1.000001,
        rng=0,
    )
    assert result.status is Status.TARGET
    assert result.nfev <= 12


def test_absolute_sigma_omits_the_residual_variance():
    result = minimize_residuals(lambda p: compute_residuals(p) / 0.1, BOUNDS, absolute_sigma=True, rng=0)
    np.testing.assert_allclose(result.standard_errors, compute_errors(REFERENCE.jac, 0.01), rtol=1e-5)


@pytest.mark.parametrize("scales", [[1e-12, 1e9, 1e-3], [1e8, 1e-10, 1e14]])
def test_result_does_not_depend_on_units(scales):
    result = minimize_residuals(lambda p: 1e-20 * compute_residuals(p / scales), x0=scales, rng=0)
    np.testing.assert_allclose(result.x / scales, REFERENCE.x, rtol=1e-6)
    np.testing.assert_allclose(result.standard_errors / scales, ERRORS, rtol=1e-4)


def add_hashed_jitter(p, level):
    return compute_residuals(p) + np.random.default_rng(p.view(np.uint64)).normal(0, level, TIMES.size)


def integrate_coarsely(p):
    solution = solve_ivp(lambda t, y: -p[1] * y, (0, 4), [p[0]], t_eval=TIMES, rtol=1e-3)
    return solution.y[0] + p[2] - DATA


@pytest.mark.parametrize(
    "fun",
    [
        lambda p: add_hashed_jitter(p, 1e-9),
        lambda p: add_hashed_jitter(p, 1e-6),
        lambda p: add_hashed_jitter(p, 1e-3),
        lambda p: np.round(compute_residuals(p) + DATA, 4) - DATA,
        lambda p: (compute_residuals(p) + DATA).astype(np.float32) - DATA,
        lambda p, rng=np.random.default_rng(0): compute_residuals(p) + rng.normal(0, 1e-5, TIMES.size),  # noqa: B008
        integrate_coarsely,
    ],
)
def test_standard_errors_hold_under_jitter(fun):
    result = minimize_residuals(fun, BOUNDS, 400, rng=0)
    assert (np.abs(result.x - REFERENCE.x) < 0.6 * ERRORS).all()
    np.testing.assert_allclose(result.standard_errors, ERRORS, rtol=0.05)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_loss_matches_scipy(loss):
    def compute_outlying_residuals(p):
        return compute_residuals(p) + 5.0 * (np.arange(TIMES.size) % 10 == 4)

    options = {"loss": loss, "f_scale": 0.1}
    expected = least_squares(compute_outlying_residuals, REFERENCE.x, ftol=1e-14, xtol=1e-14, **options)
    result = minimize_residuals(compute_outlying_residuals, BOUNDS, rng=0, **options)
    assert result.fun == pytest.approx(2 * expected.cost, rel=1e-9)
    assert (result.standard_errors > 0.9 * ERRORS).all()
    assert (result.standard_errors < 2.5 * ERRORS).all()


def test_unidentifiable_parameters_are_named_and_others_keep_their_errors():
    bounds = {
        "a": (0.1, 5),
        "b": (0.1, 5),
        "rate": Real(0.01, 5, log=True),
        "offset": (-2, 2),
        "unused": (0, 1),
    }
    result = minimize_residuals(
        lambda p: compute_residuals([p["a"] * p["b"], p["rate"], p["offset"]]), bounds, rng=0
    )
    assert (
        "Not identifiable from the residuals, so without a standard error: x['a'], x['b'], x['unused']."
        in result.message
    )
    np.testing.assert_allclose(
        list(result.standard_errors.values()), [np.nan, np.nan, *ERRORS[1:], np.nan], rtol=1e-4
    )
    assert result.other_minima == []


def test_parameter_on_a_bound_is_named_and_held_fixed():
    result = minimize_residuals(compute_residuals, [(0, 10), (0, 5), (-2, 0.4)], rng=0)
    assert "On a bound, so without a standard error: x[2]." in result.message
    expected = compute_errors(compute_jacobian(result.x)[:, :2], result.fun / 28)
    np.testing.assert_allclose(result.standard_errors, [*expected, np.nan], rtol=1e-5)


def test_active_constraint_reduces_the_covariance():
    result = minimize_residuals(
        compute_residuals, BOUNDS, constraints=LinearConstraint([[1, 0, 1]], ub=3.4), rng=0
    )
    reduced = minimize_residuals(lambda p: compute_residuals([p[0], p[1], 3.4 - p[0]]), BOUNDS[:2], rng=0)
    assert result.fun == pytest.approx(reduced.fun, rel=1e-7)
    np.testing.assert_allclose(result.standard_errors, reduced.standard_errors[[0, 1, 0]], rtol=1e-3)


def test_too_few_residuals_give_no_standard_errors():
    result = minimize_residuals(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], x0=[-1.2, 1], rng=0)
    np.testing.assert_allclose(result.x, 1, rtol=1e-12)
    assert result.status is Status.CONVERGED
    assert result.nfev < 60
    assert np.isnan(result.standard_errors).all()
    assert "too few" in result.message


def test_minimum_that_fits_as_well_is_reported():
    result = minimize_residuals(
        lambda p: compute_residuals([p[0], p[1] ** 2, p[2]]), [(0, 10), (-3, 3), (-2, 2)], 500, rng=0
    )
    (other,) = result.other_minima
    np.testing.assert_allclose(other.x, result.x * [1, -1, 1], rtol=1e-4)
    assert "Another minimum fits about as well" in result.message


def test_global_minimum_of_an_oscillation_is_found():
    def predict(p):
        return p[0] * np.sin(p[1] * TIMES) + p[2] * np.cos(p[1] * TIMES)

    data = predict([2, 17, -1]) + DATA / 100
    for seed in range(3):
        result = minimize_residuals(lambda p: predict(p) - data, [(-9, 9), (0, 22), (-9, 9)], rng=seed)
        assert result.x[1] == pytest.approx(17, abs=0.01)


def test_integer_and_categorical_parameters():
    def compute_mixed_residuals(p):
        shape = np.exp(-p["rate"] * TIMES) if p["shape"] == "exponential" else 1 / (1 + p["rate"] * TIMES)
        return p["count"] / 10 * shape + 0.5 - DATA

    bounds = {"count": Integer(1, 100), "rate": (0, 5), "shape": Choice(["hyperbolic", "exponential"])}
    result = minimize_residuals(compute_mixed_residuals, bounds, 300, rng=0)
    assert (result.x["count"], result.x["shape"]) == (30, "exponential")
    assert np.isnan(result.standard_errors["count"])
    assert result.standard_errors["rate"] > 0


def test_nonsmooth_residuals_are_minimized():
    result = minimize_residuals(lambda x: [1 + abs(x[0] - 1) + 2 * abs(x[0] + x[1])], [(-5, 5)] * 2, rng=0)
    assert result.fun == pytest.approx(1, abs=1e-6)


def test_failed_points_are_skipped():
    result = minimize_residuals(lambda p: np.nan if p[1] > 1.4 else compute_residuals(p), BOUNDS, rng=0)
    assert result.nfail > 0
    np.testing.assert_allclose(result.standard_errors, ERRORS, rtol=1e-4)


def test_reused_output_buffer_is_copied():
    buffer = np.empty(TIMES.size)
    result = minimize_residuals(lambda p: np.add(compute_residuals(p), 0, out=buffer), BOUNDS, 60, rng=0)
    assert result.fun == pytest.approx(MINIMUM, rel=1e-9)


def test_changed_length_raises_with_the_result_so_far(tmp_path):
    calls = []

    def compute_shrinking_residuals(p):
        calls.append(p)
        return compute_residuals(p)[: 1 if len(calls) == 8 else None]

    options = {"bounds": BOUNDS, "budget": 60, "rng": 0, "checkpoint": tmp_path / "fit.jsonl"}
    with pytest.raises(ValueError, match="returned 1 residuals, but 30 before") as caught:
        minimize_residuals(compute_shrinking_residuals, **options)
    result = caught.value.hybridopt_result
    assert (result.nfev, result.nfail, result.residuals.size) == (8, 1, 30)
    assert minimize_residuals(compute_shrinking_residuals, **options).fun == pytest.approx(MINIMUM)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l3"}, "`loss` must be one of"),
        ({"f_scale": 0}, "f_scale must be"),
        ({"maximize": True}, "maximize=True does not apply"),
    ],
)
def test_invalid_option_is_refused_before_any_evaluation(options, message):
    with pytest.raises(ValueError, match=message):
        minimize_residuals(pytest.fail, BOUNDS, **options)


@pytest.mark.parametrize("output", [None, "1", [], [1j, 2], [[1, 2], [3]], {"a": 1}])
def test_output_that_is_no_real_array_is_refused(output):
    with pytest.raises(TypeError, match="array of real residuals"):
        minimize_residuals(lambda p: output, BOUNDS)


def test_transposed_jacobian_is_refused():
    with pytest.raises(ValueError, match=r"shape \(30, 3\).*got the shape \(3, 30\)"):
        minimize_residuals(compute_residuals, BOUNDS, jac=lambda p: compute_jacobian(p).T)


def test_resumed_checkpoint_repeats_the_run(tmp_path):
    expected = minimize_residuals(compute_residuals, BOUNDS, 150, rng=0)
    options = {"bounds": BOUNDS, "budget": 150, "rng": 0, "checkpoint": tmp_path / "fit.jsonl"}
    minimize_residuals(compute_residuals, callback=lambda result: result.nfev == 40, **options)
    for _ in range(2):
        result = minimize_residuals(compute_residuals, **options)
        np.testing.assert_array_equal(result.history.x, expected.history.x)
        np.testing.assert_array_equal(result.covariance, expected.covariance)
    with pytest.raises(ValueError, match=r"another problem.*huber"):
        minimize_residuals(compute_residuals, loss="huber", **options)


def test_earlier_result_continues_without_its_residuals():
    earlier = minimize_residuals(compute_residuals, BOUNDS, 10, rng=0)
    result = minimize_residuals(compute_residuals, BOUNDS, 60, evaluated=earlier, rng=0)
    np.testing.assert_allclose(result.standard_errors, ERRORS, rtol=1e-4)


def test_ask_and_tell_make_the_same_run():
    optimizer = Optimizer(BOUNDS, 100, residuals=True, rng=0)
    while not optimizer.done:
        (x,) = optimizer.ask()
        if len(optimizer.result().history) == 5:
            with pytest.raises(ValueError, match="29 residuals, but 30"):
                optimizer.tell(x, compute_residuals(x)[1:])
        optimizer.tell(x, compute_residuals(x))
    expected = minimize_residuals(compute_residuals, BOUNDS, 100, rng=0)
    np.testing.assert_array_equal(optimizer.result().covariance, expected.covariance)


def test_concurrent_and_vectorized_evaluation():
    with ThreadPoolExecutor(3) as executor:
        results = [minimize_residuals(compute_residuals, BOUNDS, 300, workers=executor, rng=0)]
    results += [
        minimize_residuals(lambda P: [compute_residuals(p) for p in P], BOUNDS, vectorized=size, rng=0)
        for size in (True, 8)
    ]
    for result in results:
        np.testing.assert_allclose(result.standard_errors, ERRORS, rtol=1e-4)


def test_memory_does_not_grow_with_the_evaluations(monkeypatch):
    monkeypatch.setattr(residual_cache, "MAX_CACHE_SIZE", 0)
    monkeypatch.setattr(jit, "MAX_TOTAL_INTERPRETED_SECONDS", np.inf)  # loading numba would be traced
    minimize_residuals(compute_residuals, BOUNDS, 600, rng=0)  # loads the selector
    tracemalloc.start()
    result = minimize_residuals(lambda p: np.tile(compute_residuals(p), 300), BOUNDS, 600, rng=0)
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.fun == pytest.approx(300 * MINIMUM, rel=1e-9)
    assert peak_size < 200 * result.residuals.nbytes


def test_plot_shows_residuals_and_correlations():
    from matplotlib.figure import Figure

    result = minimize_residuals(compute_residuals, BOUNDS, 60, rng=0)
    residual_axes, correlation_axes, _ = result.plot_fit(Figure()).axes
    np.testing.assert_array_equal(residual_axes.lines[-1].get_ydata(), result.residuals)
    expected = result.covariance / np.outer(result.standard_errors, result.standard_errors)
    np.testing.assert_allclose(correlation_axes.images[0].get_array(), expected)


def test_two_large_peaks_are_fitted_from_a_start_of_all_ones():
    times = np.arange(60.0)

    def predict_signal(p):
        return sum(a / (1 + ((times - center) / width) ** 2) for a, center, width in np.reshape(p, (2, 3)))

    data = predict_signal([5e3, 15, 2, 8e3, 35, 5])
    result = minimize_residuals(lambda p: predict_signal(p) - data, x0=np.ones(6), rng=0)
    assert result.fun < 1e-12 and result.nfev < 3000


CONSTRAINT_CASES = {
    "inactive": NonlinearConstraint(lambda p: p @ p, 0, 100),
    "linear equality": LinearConstraint([[1, 1, 1]], 4.5, 4.5),
    "curved inequality": NonlinearConstraint(lambda p: p @ p, 0, 9),
    "curved equality": NonlinearConstraint(lambda p: p[0] * p[1], 5, 5),
    "one per data point": NonlinearConstraint(compute_residuals, 0, np.inf),
}


def solve_with_slsqp(constraint):
    return scipy_minimize(
        lambda p: np.sum(compute_residuals(p) ** 2), [3, 1.3, 0.5], constraints=constraint, tol=1e-14
    )


@pytest.mark.parametrize("jac", [None, compute_jacobian])
@pytest.mark.parametrize("name", CONSTRAINT_CASES)
def test_constrained_fit_is_verified_in_few_evaluations(name, jac):
    constraint = CONSTRAINT_CASES[name]
    result = minimize_residuals(
        compute_residuals, BOUNDS, x0=[1, 3, -1], local=True, constraints=constraint, jac=jac, rng=0
    )
    assert result.success
    assert result.fun == pytest.approx(solve_with_slsqp(constraint).fun, rel=1e-6)
    assert result.nfev < 90


def test_constraint_with_a_kink_is_met():
    constraint = NonlinearConstraint(lambda p: np.abs(p - [2, 1.3, 0]).sum(), 0, 1)
    signs = np.array(list(itertools.product([-1, 1], repeat=3)))
    expected = solve_with_slsqp(LinearConstraint(signs, ub=1 + signs @ [2, 1.3, 0]))
    result = minimize_residuals(compute_residuals, BOUNDS, constraints=constraint, rng=0)
    assert result.fun == pytest.approx(expected.fun, rel=1e-6)


def test_bound_at_the_end_of_a_flat_direction_identifies_no_parameter():
    amplitude, rate, offset = REFERENCE.x
    result = minimize_residuals(
        lambda p: compute_residuals([p[0] * p[1], p[2], p[3]]),
        [(0.1, 5), (0.1, 5), (0, 5), (-2, 2)],
        x0=[5, amplitude / 5, rate, offset],
        local=True,
    )
    assert result.x[0] == pytest.approx(5)
    np.testing.assert_allclose(result.standard_errors, [np.nan, np.nan, *ERRORS[1:]], rtol=1e-3)
