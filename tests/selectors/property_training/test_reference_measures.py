import numpy as np
import pytest

from hybridopt.selectors.property_training.reference_measures import measure_properties


def measure(evaluate, dimension=2, **options):
    return measure_properties(evaluate, dimension, np.random.default_rng(0), **options)


def test_quadratic_has_its_condition_number_and_one_basin():
    measures = measure(lambda X: (X - 0.4) ** 2 @ [1, 30, 1000], 3)

    assert measures.condition_number == pytest.approx(1000, rel=0.3)
    assert measures.curvature_ratio == pytest.approx(1)
    np.testing.assert_array_equal(measures.to_labels(), [1, 1, np.nan, np.nan, 0])


def test_linear_function_is_well_scaled_and_homogeneous():
    np.testing.assert_array_equal(measure(lambda X: X @ [1, 2]).to_labels(), [0, 1, np.nan, np.nan, 0])


def test_periodic_function_has_even_basins_and_no_contrast():
    measures = measure(lambda X: np.cos(6 * np.pi * X).sum(axis=1))

    assert measures.basin_dispersion == pytest.approx(1, abs=0.2)
    assert measures.contrast == pytest.approx(0, abs=1e-3)


def test_contrast_is_relative_to_median_value():
    # The median value is about 0 and every minimum found is -2.
    measures = measure(lambda X: np.cos(6 * np.pi * X).sum(axis=1), f_best=-4)

    assert measures.contrast == pytest.approx(0.5, abs=0.05)


def test_half_rugged_function_is_inhomogeneous_with_uneven_basins():
    def evaluate(X):
        return ((X - 0.3) ** 2).sum(axis=1) + 0.1 * (X[:, 0] > 0.5) * np.sin(60 * X).sum(axis=1)

    assert measure(evaluate).to_labels()[1:3].tolist() == [0, 0]


def test_plateau_fraction_is_volume_of_constant_region():
    assert measure(lambda X: np.maximum(X[:, 0], 0.3)).plateau_fraction == pytest.approx(0.3, abs=0.06)
