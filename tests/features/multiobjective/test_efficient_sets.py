import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hybridopt.features.multiobjective import compute_gradient_field, find_efficient_sets


def find_sets(fun, bounds, resolution=100):
    return find_efficient_sets(compute_gradient_field(fun, bounds, resolution, vectorized=True))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("condition", "tolerance"), [(1, 1), (100, 3)])
def test_two_convex_quadratics_have_one_set_along_the_exact_curve(seed, condition, tolerance):
    rng = np.random.default_rng(seed)
    centers, rotations = rng.uniform(-1, 1, (2, 2)), np.linalg.qr(rng.normal(size=(2, 2, 2))).Q
    hessians = rotations * [1, condition] @ rotations.mT
    weights = 1 / (1 + np.exp(np.linspace(-12, 12, 2000)))
    weights = np.column_stack([weights, 1 - weights])
    # The efficient points minimize the weighted sums.
    curve = np.linalg.solve(
        np.tensordot(weights, hessians, 1), (weights @ np.matvec(hessians, centers))[..., None]
    )[..., 0]

    def evaluate_quadratics(X):
        return np.einsum("nki,kij,nkj->nk", X[:, None] - centers, hessians, X[:, None] - centers)

    [efficient_set] = find_sets(evaluate_quadratics, [(-5, 5)] * 2)
    distances = cdist(efficient_set.points, curve, "chebyshev") / 0.1  # in cells

    assert distances.min(axis=1).max() <= tolerance
    assert distances.min(axis=0).max() <= tolerance
    assert (np.diff(efficient_set.values[:, 0]) >= 0).all()


@pytest.mark.parametrize("resolution", [100, 201])
def test_dominated_local_set_is_distinguished_from_the_global_set(resolution):
    def evaluate_aspar(X):
        x1, x2 = X.T
        return x1**4 - 2 * x1**2 + 2 * x2**2 + 1, (x1 + 0.5) ** 2 + (x2 - 2) ** 2

    global_set, local_set = find_sets(evaluate_aspar, [(-2, 2), (-1, 3)], resolution)

    assert global_set.points[[0, -1]] == pytest.approx(np.array([[-1, 0], [-0.5, 2]]), abs=0.05)
    assert local_set.points[0] == pytest.approx([1, 0], abs=0.05)
    assert global_set.is_nondominated.all()
    assert not local_set.is_nondominated.any()


def test_zdt3_has_five_nondominated_sets_on_its_bound():
    def evaluate_zdt3(X):
        f1, g = X[:, 0], 1 + 9 * X[:, 1]
        return f1, g - np.sqrt(f1 * g) - f1 * np.sin(10 * np.pi * f1)

    sets = find_sets(evaluate_zdt3, [(0, 1)] * 2, 200)
    right_ends = sorted(item.points[:, 0].max() for item in sets if item.is_nondominated.any())

    assert right_ends == pytest.approx([0.083, 0.258, 0.454, 0.653, 0.852], abs=0.005)
    assert all((item.points[:, 1] < 0.005).all() for item in sets)


@pytest.mark.filterwarnings("error")
def test_set_follows_the_boundary_of_the_region_with_finite_values():
    def evaluate_spheres(X):
        values = cdist(X, [[-1, -1], [1, -1]], "sqeuclidean")
        return np.where(X[:, 1:] > 0, values, np.inf)

    [efficient_set] = find_sets(evaluate_spheres, [(-2, 2)] * 2)

    assert efficient_set.points[[0, -1]] == pytest.approx(np.array([[-1, 0], [1, 0]]), abs=0.04)


def test_identical_objectives_have_their_minimizer_as_the_set():
    [efficient_set] = find_sets(lambda X: cdist(X, [[0.31, 0.52]] * 2), [(0, 1)] * 2, 33)

    assert efficient_set.points == pytest.approx(np.array([[0.31, 0.52]]), abs=1 / 66)
