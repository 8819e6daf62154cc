import subprocess
import sys

import numpy as np
import pytest

from hybridopt.features.multiobjective import compute_gradient_field

BOUNDS = [(-2, 2), (-1, 3)]


def evaluate_aspar(x):
    x1, x2 = x.T
    return x1**4 - 2 * x1**2 + 2 * x2**2 + 1, (x1 + 0.5) ** 2 + (x2 - 2) ** 2


def follow_path(directions, cell):
    """Return a cell's height by following its path step by step, as an oracle."""
    path = []
    while cell not in path:
        path.append(cell)
        v = directions[cell]
        target = cell + np.sign(v) * (np.abs(v) >= 2 / 3 * np.abs(v).max())
        if np.linalg.norm(v) >= 1e-3 and target.min() >= 0 and target.max() < len(directions):
            cell = tuple(map(int, target))
    return sum(np.linalg.norm(directions[visited]) for visited in path[: path.index(cell)])


@pytest.mark.parametrize("bounds", [BOUNDS, [(0.2, 2), (1, 2.8)]])
def test_directions_and_heights_match_an_independent_calculation(bounds):
    field = compute_gradient_field(evaluate_aspar, bounds, 32)
    x1, x2 = np.moveaxis(field.points, 2, 0)
    gradients = np.dstack([4 * x1**3 - 4 * x1, 4 * x2]), np.dstack([2 * x1 + 1, 2 * x2 - 4])
    directions = -sum(gradient / np.linalg.norm(gradient, axis=2, keepdims=True) for gradient in gradients)
    heights = np.reshape([follow_path(directions, cell) for cell in np.ndindex(32, 32)], (32, 32))

    assert field.directions == pytest.approx(directions, abs=1e-6)
    assert field.heights == pytest.approx(heights, abs=1e-5)
    assert np.array_equal(field.is_terminal, heights == 0)


def test_vectorized_forms_and_units_do_not_change_the_heights():
    expected = compute_gradient_field(evaluate_aspar, BOUNDS, 20).heights
    scales = np.array([1e-9, 1e6])
    for fun, bounds in [
        (evaluate_aspar, BOUNDS),
        (lambda X: np.column_stack(evaluate_aspar(X)) * [1e200, 1e-200], BOUNDS),
        (lambda X: evaluate_aspar(X / scales), BOUNDS * scales[:, None]),
    ]:
        heights = compute_gradient_field(fun, bounds, 20, vectorized=True).heights
        assert heights == pytest.approx(expected, abs=1e-5)


def test_every_evaluation_is_counted_and_within_the_bounds():
    points = []
    field = compute_gradient_field(lambda x: points.append(x) or x, [(0, 1), (0, 1)], 5)

    assert field.nfev == len(points) == 125
    assert 0 < np.min(points) < np.max(points) < 1


@pytest.mark.parametrize(
    ("fun", "bounds", "resolution", "message"),
    [
        (pytest.fail, [(0, 1)] * 3, 10, "bounds has 3 variables"),
        (pytest.fail, [(0, 1), (2, 2)], 10, "bounds of x2"),
        (pytest.fail, BOUNDS, 2001, "resolution must be"),
        (pytest.fail, BOUNDS, 10.5, "resolution must be an integer"),
        (np.sum, BOUNDS, 10, "2 objectives"),
        (lambda x: (np.nan, 1), BOUNDS, 10, "not finite in any cell"),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(fun, bounds, resolution, message):
    with pytest.raises(ValueError, match=message):
        compute_gradient_field(fun, bounds, resolution)


def test_feature_package_does_not_import_this_package():
    script = "import sys, hybridopt.features; sys.exit('hybridopt.features.multiobjective' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
