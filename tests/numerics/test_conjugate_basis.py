"""The axis scan and the conjugate basis, against exact quadratics."""

import numpy as np
import pytest
from helpers import run_sampler

from hybridopt.numerics.axis_scan import scan_axes
from hybridopt.numerics.conjugate_basis import create_axis_basis, measure_conjugate_basis

UNBOUNDED = np.full(3, -np.inf), np.full(3, np.inf)


def scan_function(function, x, bounds=UNBOUNDED):
    value = function(x)
    with np.errstate(all="ignore"):
        return run_sampler(scan_axes(x, value, np.ones(3), np.zeros(3), bounds, 4e-16 * abs(value)), function)


def test_scan_measures_curvature_only_where_function_is_quadratic():
    scan = scan_function(lambda x: 1 + 1e6 * (x[0] - 1) ** 2 + abs(x[1] - 1), np.ones(3))
    curvatures = (scan.forward_changes + scan.backward_changes) / scan.steps**2
    assert curvatures == pytest.approx([2e6, np.nan, np.nan], rel=1e-4, nan_ok=True)


def test_scan_stays_within_bounds():
    points = []
    scan_function(lambda x: points.append(x) or x @ x, np.full(3, 0.99), (np.zeros(3), np.ones(3)))
    assert np.min(points) >= 0 and np.max(points) == 1


@pytest.mark.parametrize("condition_number", [1e2, 1e12])
def test_newton_step_reaches_minimum_of_ill_conditioned_quadratic(condition_number):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    weights = np.geomspace(1 / condition_number, 1, 3)
    minimizer = 1 + 0.1 * rotation[0] / np.sqrt(weights[0])

    def evaluate_quadratic(x):
        return 1 + np.sum(weights * (rotation @ (x - minimizer)) ** 2)

    x = np.ones(3)
    axis_basis = create_axis_basis(scan_function(evaluate_quadratic, x), np.ones(3, dtype=bool))
    with np.errstate(all="ignore"):
        basis = run_sampler(
            measure_conjugate_basis(x, evaluate_quadratic(x), axis_basis, UNBOUNDED), evaluate_quadratic
        )
    assert evaluate_quadratic(x) == pytest.approx(1.01)
    assert evaluate_quadratic(x + basis.compute_newton_step()) == pytest.approx(1, abs=1e-6)
