import inspect

import numpy as np
import pytest
import scipy.optimize

import hybridopt.scipy
from hybridopt.scipy import curve_fit, least_squares, minimize_scalar

X = np.linspace(0, 10, 50)


def predict_peak(x, height, center, width):
    return height * np.exp(-(((x - center) / width) ** 2))


Y = predict_peak(X, 4, 7, 0.8) + np.random.default_rng(0).normal(0, 0.1, X.size)
SIGMA = np.linspace(0.05, 0.2, X.size)


@pytest.mark.parametrize("name", ["least_squares", "curve_fit", "minimize_scalar"])
def test_signature_starts_with_scipys(name):
    expected, actual = (
        [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (scipy.optimize, hybridopt.scipy)
    )
    assert actual[: len(expected)] == expected


@pytest.mark.parametrize("name", ["Bounds", "LinearConstraint", "NonlinearConstraint", "OptimizeResult"])
def test_scipys_classes_are_exported(name):
    assert getattr(hybridopt.scipy, name) is getattr(scipy.optimize, name)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": SIGMA, "absolute_sigma": True},
        {"sigma": np.diag(SIGMA**2) + 0.001},
        {"bounds": (0, [3.5, 10, 5])},
        {"method": "trf", "loss": "soft_l1", "f_scale": 0.1},
        {"maxfev": 60},
    ],
)
def test_curve_fit_matches_scipy_from_a_good_start(options):
    expected = scipy.optimize.curve_fit(predict_peak, X, Y, [3, 7, 1], ftol=1e-13, **options)
    popt, pcov = curve_fit(predict_peak, X, Y, [3, 7, 1], **options)
    np.testing.assert_allclose(popt, expected[0], rtol=1e-5)
    np.testing.assert_allclose(pcov.diagonal(), expected[1].diagonal(), rtol=1e-3)


def test_curve_fit_finds_the_peak_from_the_default_start():
    popt, _ = curve_fit(predict_peak, X, Y)
    np.testing.assert_allclose(np.abs(popt), [4, 7, 0.8], rtol=0.05)


def test_curve_fit_omits_missing_data():
    is_missing = np.arange(X.size) % 7 == 0
    popt, _ = curve_fit(predict_peak, X, np.where(is_missing, np.nan, Y), [3, 7, 1], SIGMA, nan_policy="omit")
    expected, _ = curve_fit(predict_peak, X[~is_missing], Y[~is_missing], [3, 7, 1], SIGMA[~is_missing])
    np.testing.assert_array_equal(popt, expected)


def test_curve_fit_warns_of_an_undetermined_covariance():
    with pytest.warns(hybridopt.scipy.OptimizeWarning, match="could not be estimated"):
        _, pcov = curve_fit(lambda x, a, b, c: a * b * x + c, X, Y, bounds=(-9, 9), p0=[1, 1, 1])
    np.testing.assert_array_equal(np.isinf(pcov.diagonal()), [True, True, False])


def test_curve_fit_raises_at_its_limit():
    with pytest.raises(RuntimeError, match="Optimal parameters not found"):
        curve_fit(predict_peak, X, Y, [3, 6, 1], maxfev=6)


def test_least_squares_has_scipys_fields():
    options = {
        "x0": [3, 7, 1],
        "bounds": (0, [3.5, 10, 5]),
        "loss": "huber",
        "f_scale": 0.2,
        "kwargs": {"y": Y},
    }

    def compute_residuals(p, y):
        return predict_peak(X, *p) - y

    expected = scipy.optimize.least_squares(compute_residuals, ftol=1e-14, xtol=1e-14, **options)
    result = least_squares(compute_residuals, **options)
    assert result.success
    for name in ("x", "cost", "fun", "jac", "grad", "optimality", "active_mask"):
        np.testing.assert_allclose(result[name], expected[name], atol=1e-4, err_msg=name)


def test_least_squares_prefers_the_equal_minimum_nearest_to_x0():
    for x0 in (-3.0, 3.0):
        assert least_squares(lambda x: [x[0] ** 2 - 4, 1], x0).x == pytest.approx(2 * np.sign(x0))


def test_local_option_stays_in_the_basin_of_x0():
    def compute_residuals(x):
        return [np.sin(2 * x[0]), 0.1 * x[0]]

    assert least_squares(compute_residuals, 3.0, options={"local": True}).x == pytest.approx(np.pi, abs=0.01)
    assert least_squares(compute_residuals, 3.0).x == pytest.approx(0, abs=1e-8)


def test_least_squares_refuses_a_failed_start():
    with pytest.raises(ValueError, match="not finite in the initial point"):
        least_squares(lambda x: [np.nan, 1], 1.0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 0.0),
        ({"bounds": (1, 9)}, 2.04859),
        ({"bracket": (3.5, 4, 5)}, 4.09653),
        ({"bracket": (3.8, 4), "options": {"local": True}}, 4.09653),
    ],
)
def test_minimize_scalar(options, expected):
    result = minimize_scalar(lambda x, a: x**2 / 10 - np.cos(a * x), args=(3,), **options)
    assert result.success
    assert isinstance(result.x, float)
    assert result.x == pytest.approx(expected, abs=1e-3)


def predict_decay(t, amplitude, rate):
    return amplitude * np.exp(-rate * t)


DECAY = predict_decay(X, 3, 0.5) + np.random.default_rng(0).normal(0, 0.02, X.size)


@pytest.mark.parametrize(("time_unit", "unit"), [(1, 1e-34), (1, 1e30), (1e5, 1)])
def test_fit_from_ones_does_not_depend_on_units(time_unit, unit):
    expected, expected_covariance = scipy.optimize.curve_fit(predict_decay, X, DECAY)
    factors = np.array([unit, 1 / time_unit])

    popt, pcov = curve_fit(predict_decay, X * time_unit, DECAY * unit)

    assert popt / factors == pytest.approx(expected, rel=1e-5)
    assert pcov / np.outer(factors, factors) == pytest.approx(expected_covariance, rel=1e-3)


def test_fit_leaves_plateau_of_saturated_term():
    def predict_response(concentration, height, midpoint):
        return height / (1 + (midpoint / concentration) ** -2)

    concentrations = np.logspace(-11, -7, 20)
    responses = predict_response(concentrations, 4e4, 3e-9)

    popt, _ = curve_fit(predict_response, concentrations, responses, bounds=(0, np.inf))

    assert popt == pytest.approx([4e4, 3e-9], rel=1e-6, abs=0)


def test_large_start_value_does_not_make_minima_equal():
    nanoseconds = 1.6e18 + 8.64e13 * np.arange(X.size)
    expected = np.polynomial.Polynomial.fit(nanoseconds, DECAY, 1).convert().coef

    result = least_squares(lambda p: p[0] + p[1] * nanoseconds - DECAY, [1, 1])

    assert result.x == pytest.approx(expected, rel=1e-4, abs=0)
    assert "other_minima" not in result.message


@pytest.mark.parametrize("offset", [2_459_000.0, 1e12])
def test_covariance_does_not_depend_on_offset_of_peak(offset):
    expected, expected_covariance = scipy.optimize.curve_fit(predict_peak, X, Y, [3, 6.5, 1])
    start = [3, 6.5 + offset, 1]

    popt, pcov = curve_fit(predict_peak, X + offset, Y, start, options={"local": True})

    assert popt - [0, offset, 0] == pytest.approx(expected, rel=1e-3)
    assert pcov.diagonal() == pytest.approx(expected_covariance.diagonal(), rel=0.01)


def test_prediction_that_broadcasts_with_ydata_is_refused():
    with pytest.raises(ValueError, match=r"shape \(50, 1\).*\(50,\) of ydata to \(50, 50\)"):
        curve_fit(predict_decay, X[:, None], DECAY)
