import numpy as np
import pytest

from hybridopt.multiobjective.surrogate import ComponentWeights, Surrogate


def fit_surrogate(evaluate, point_count):
    points = np.random.default_rng(0).normal(size=(point_count, 3)) / np.sqrt(3)
    points[0], weights = 0.0, ComponentWeights()
    for _ in range(5):
        surrogate = Surrogate(points, evaluate(points), np.empty((point_count, 0)), weights)
    return surrogate


def evaluate_quadratics(X):
    return np.column_stack([((X - 1) ** 2) @ [1, 10, 100] + 5 * X[:, 0] * X[:, 1], 1e6 + X @ [1, 2, 3]])


def test_quadratic_is_extrapolated_from_few_points():
    surrogate, points = fit_surrogate(evaluate_quadratics, 20), np.random.default_rng(1).normal(size=(9, 3))
    predictions = surrogate.to_objectives(surrogate.predict_outputs(points)[0])
    assert predictions == pytest.approx(evaluate_quadratics(points), abs=0.01)


def test_noise_is_smoothed_to_the_trend():
    rng = np.random.default_rng(2)
    noise, points = rng.normal(size=(100, 2)), rng.normal(size=(50, 3)) / 2
    surrogate = fit_surrogate(lambda X: 3 * X[:, :2] + noise, 100)
    errors = surrogate.to_objectives(surrogate.predict_outputs(points)[0]) - 3 * points[:, :2]
    assert errors.std() < 0.4


def test_jacobians_match_differences_of_the_predictions():
    surrogate = fit_surrogate(lambda X: np.sin(3 * X[:, :2]) + X[:, 2:] * X[:, :1], 40)
    point, steps = np.array([[0.2, -0.3, 0.1]]), 1e-4 * np.eye(3)
    differences = (
        surrogate.predict_outputs(point + steps)[0] - surrogate.predict_outputs(point - steps)[0]
    ) / 2e-4
    assert surrogate.compute_jacobians(point)[0] == pytest.approx(differences.T, abs=1e-4)
