"""Descents on a function whose values are rounded, have jitter, or have slight noise."""

import zlib

import numpy as np
import pytest

from hybridopt import minimize

D = 8
RNG = np.random.default_rng(0)
MATRIX = np.linalg.qr(RNG.normal(size=(D, D)))[0] * np.geomspace(1, 5, D)
MINIMIZER, X0 = RNG.uniform(-3, 3, (2, D))


def evaluate_quadratic(x):
    return np.sum(((x - MINIMIZER.astype(x.dtype)) @ MATRIX.astype(x.dtype)) ** 2)


def compute_jitter(x):
    return zlib.crc32(x.tobytes()) / 2**31 - 1


INEXACT_FUNCTIONS = {
    "seven decimals": lambda x: round(evaluate_quadratic(x), 7),
    "six digits": lambda x: float(f"{evaluate_quadratic(x):.6g}"),
    "float32": lambda x: evaluate_quadratic(x.astype(np.float32)),
    "cancellation": lambda x: (evaluate_quadratic(x) + 1e8) - 1e8,
    "absolute jitter": lambda x: evaluate_quadratic(x) + 1e-7 * compute_jitter(x),
    "relative jitter": lambda x: evaluate_quadratic(x) * (1 + 1e-6 * compute_jitter(x)),
}


@pytest.mark.parametrize("fun", INEXACT_FUNCTIONS.values(), ids=INEXACT_FUNCTIONS)
def test_descent_needs_few_more_evaluations_than_on_exact_values(fun):
    """Exact values take about 17 evaluations per variable, and CMA-ES over 60."""
    result = minimize(fun, [(-5, 5)] * D, 1000 * D, x0=X0, target=1e-5, rng=0)
    assert result.nfev < 35 * D and evaluate_quadratic(result.x) < 2e-5


@pytest.mark.parametrize("fun", INEXACT_FUNCTIONS.values(), ids=INEXACT_FUNCTIONS)
def test_local_run_ends_at_resolution_of_values(fun):
    result = minimize(fun, None, x0=X0, local=True, rng=0)
    assert result.success and result.nfev < 100 * D and evaluate_quadratic(result.x) < 2e-6


@pytest.mark.parametrize("x0", [X0, None])
def test_slight_noise_does_not_prevent_descent(x0):
    rng = np.random.default_rng(0)

    def fun(x):
        return evaluate_quadratic(x) * (1 + 1e-6 * rng.standard_normal())

    result = minimize(fun, [(-5, 5)] * D, 60 * D, x0=x0, rng=0)
    assert result.noisy and evaluate_quadratic(result.x) < 1e-6
