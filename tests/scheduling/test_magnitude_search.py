"""Descents in the logarithms of the variables rescue a start that is wrong by orders of magnitude."""

import numpy as np
import pytest

from hybridopt.core.search_region import SearchRegion
from hybridopt.core.search_space import SearchSpace
from hybridopt.scheduling.magnitude_search import MagnitudeRegion
from hybridopt.scipy import minimize

TIMES = np.arange(60.0)


def evaluate_peak(parameters):
    height, center, width = parameters
    with np.errstate(all="ignore"):
        return height * np.exp(-(((TIMES - center) / width) ** 2))


def compute_peak_loss(parameters):
    return np.sum((evaluate_peak(parameters) - evaluate_peak([3e4, 22, 9])) ** 2)


def test_region_decodes_the_points_that_it_encodes():
    region = MagnitudeRegion(SearchRegion(SearchSpace([(-1e9, 1e9)] * 3)), np.ones(3), np.full(3, 1e6))
    points = np.array([[3e4, 22.0, -0.5]])

    assert region.encode(points)[0, 0] > 0.85  # the axis is logarithmic
    assert region.decode(region.encode(points)) == pytest.approx(points)


@pytest.mark.parametrize("seed", range(2))
def test_peak_is_fitted_from_all_ones(seed):
    result = minimize(compute_peak_loss, np.ones(3), options={"rng": seed})
    assert np.abs(result.x) == pytest.approx([3e4, 22, 9], rel=1e-4)


def test_bounds_and_fixed_variables_hold():
    bounds = [(0, None), (0, None), (0.5, None), (2, 2)]
    result = minimize(lambda x: compute_peak_loss(x[:3]), [1, 1, 1, 2], bounds=bounds)
    assert result.x == pytest.approx([3e4, 22, 9, 2], rel=1e-4)
    assert (result.history.x >= [0, 0, 0.5, 2]).all()


@np.errstate(divide="ignore")
def test_fit_with_one_basin_needs_no_restarts_across_magnitudes():
    data = 200 * TIMES / (8 + TIMES)
    result = minimize(lambda x: np.sum((x[0] * TIMES / (x[1] + TIMES) - data) ** 2), np.ones(2))
    assert result.x == pytest.approx([200, 8]) and result.nfev < 400


def test_rate_that_saturates_its_term_is_found_by_its_decades():
    seconds = np.linspace(0, 1e6, 40)
    measured = 3 * np.exp(-5e-6 * seconds)

    result = minimize(lambda p: np.sum((p[0] * np.exp(-abs(p[1]) * seconds) - measured) ** 2), [1, 1])

    assert np.abs(result.x) == pytest.approx([3, 5e-6], rel=1e-5)
