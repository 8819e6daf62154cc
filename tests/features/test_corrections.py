"""Analytically derived cases for each defect of flacco that this implementation corrects."""

import math

import numpy as np
import pytest

from hybridopt.features import compute, draw


def compute_on_grid(values, sets, **options):
    """Compute the features of one point at the center of each unit cell whose value is not NaN."""
    values = np.array(values, dtype=float)
    X, y = np.argwhere(~np.isnan(values)) + 0.5, values[~np.isnan(values)]
    return compute(
        X, y, sets=sets, bounds=[(0, k) for k in values.shape], blocks=values.shape, rng=0, **options
    )


def test_cm_conv_counts_only_collinear_triples():
    # Rows: 0 5 1 concave hard; 4 2 9 convex hard; 3 4 8 convex soft.
    # Columns: 0 4 3 concave hard; 5 2 4 convex hard; 1 9 8 concave hard.
    f = compute_on_grid([[0, 5, 1], [4, 2, 9], [3, 4, 8]], "cm_conv")

    assert [
        6 * f[f"cm_conv.{k}"] for k in ("convex.hard", "concave.hard", "convex.soft", "concave.soft")
    ] == [2, 3, 3, 3]


def test_cm_conv_uses_its_metric():
    # The point nearest to the center (1.5, 1.5) has y = -1 in the 2-norm and y = 1 in the 1-norm.
    X = [(a + 0.5, b + 0.5) for a in range(3) for b in range(3) if (a, b) != (1, 1)] + [
        (1.8, 1.8),
        (1.5, 1.95),
    ]
    options = {"sets": "cm_conv", "bounds": (0, 3), "blocks": 3}
    for method, expected in (("euclidean", 2 / 6), ("manhattan", 0)):
        f = compute(X, [0] * 8 + [-1, 1], controls={"cm_conv.dist_method": method}, **options)
        assert f["cm_conv.convex.hard"] == pytest.approx(expected)


def test_basin_range_spans_the_cells_of_the_best_basin():
    # The best cell, 5, is reachable from cells 3 and 4 and from the saddle, cell 2.
    assert compute_on_grid([1, 2, 5, 3, 2, 0], "bt")["bt.min.basin_range"] == 3


def test_empty_cells_are_not_the_best_when_y_is_negative():
    f = compute_on_grid([-9, -5, -7, np.nan], "bt")

    assert (f["bt.min.leaves"], f["bt.min.depth"], f["bt.min.diffs.mean"]) == (2, 4, 3)


def test_markov_chain_supports_maximize_and_single_cell():
    f = compute_on_grid([9, 5, 7, 1], ["gcm", "bt"], maximize=True)

    assert (f["gcm.min.attractors"], f["bt.min.depth"]) == (2, 4)
    assert f["gcm.min.best_attr.prob"] == pytest.approx((1 + 4 / 6) / 4)
    assert compute_on_grid([3], "gcm")["gcm.min.attractors"] == 1


def test_local_searches_count_true_optima():
    X = draw([(-5, 5)] * 2, rng=0)

    def evaluate_sphere(x):
        return x @ x

    def evaluate_himmelblau(x):
        return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2

    for fun, expected_count in ((evaluate_sphere, 1), (evaluate_himmelblau, 4)):
        f = compute(X, list(map(fun, X)), sets="ela_local", fun=fun, bounds=(-5, 5), rng=0)
        assert f["ela_local.n_loc_opt.abs"] == expected_count


def test_local_searches_respect_per_variable_bounds_and_maximize():
    # The maxima are at x1 = -1 (value 1) and x1 = 2 (value 4), with x2 = 11. One start reaches the first.
    X = np.array([[-0.5, 10.2], [0.5, 10.4], [1, 10.6], [1.5, 10.8]])

    def fun(x):
        return x[0] ** 2 + x[1] - 11

    f = compute(X, list(map(fun, X)), sets="ela_local", fun=fun, bounds=[(-1, 2), (10, 11)], maximize=True)

    assert (f["ela_local.basin_sizes.avg_best"], f["ela_local.basin_sizes.avg_worst"]) == (0.75, 0.25)
    assert f["ela_local.best2mean_contr.orig"] == pytest.approx(4 / 2.5)


def test_curvature_is_accurate_near_zero_and_on_bounds():
    X = np.array([[3e-5, 0.5], [1.0, -1.0], [0.0, 0.0]])

    def fun(x):  # the Hessian has the eigenvalues 2 and 6
        return 100 + 2 * x[0] ** 2 + 2 * x[0] * x[1] + 2 * x[1] ** 2

    f = compute(X, list(map(fun, X)), sets="ela_curv", fun=fun, bounds=(-1, 1))

    assert [f["ela_curv.hessian_cond.min"], f["ela_curv.hessian_cond.max"]] == pytest.approx([3, 3], rel=0.01)
    assert f["ela_curv.grad_norm.max"] == pytest.approx(math.hypot(2, 2), rel=1e-6)


@pytest.mark.parametrize("fast_k", [0.05, 0.9])
def test_best_points_on_a_plateau_link_to_their_nearest_equal(fast_k):
    # Nearest: 1, 1, 2, 2. Nearest better or, for the three best, equal: 3, 1, 2, 2.
    f = compute([0, 1, 3, 5], [0, 1, 0, 0], sets="nbc", controls={"nbc.fast_k": fast_k})

    assert f["nbc.nn_nb.mean_ratio"] == pytest.approx(6 / (3 + 1 + 2 + 2))


def test_dispersion_of_one_point_is_undefined():
    f = compute([[0, 9], [1, 5], [4, 1]], [1, 2, 3], sets="disp")

    assert math.isnan(f["disp.ratio_mean_02"])


def test_limo_keeps_its_names_without_a_usable_cell():
    X = draw([(0, 1)] * 2, rng=0)
    empty, full = compute_on_grid([[1, 2], [3, 4]], "limo"), compute(X, X[:, 0], sets="limo", blocks=2)

    assert empty.keys() == full.keys()
    assert all(math.isnan(value) for name, value in empty.items() if ".costs_" not in name)
