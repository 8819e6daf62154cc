"""The growth and recentering of the search region along infinite bounds."""

import numpy as np
import pytest

from hybridopt.core.search_space import SearchSpace
from hybridopt.scheduling.region_policy import RegionPolicy

SPACE = SearchSpace([(None, None), (0, None), (-1, 1)], x0=[0, 1, 0])


@pytest.mark.parametrize("u", [[0.5, 0.5, 0.5], [0.5, 0.0, 1.0]], ids=["center", "finite bounds"])
def test_region_does_not_grow_away_from_open_sides(u):
    policy = RegionPolicy(SPACE, 0.0)
    region = policy.initial_region
    assert policy.grow_region(region, region.decode(np.array([u]))[0], grow_all_axes=True) is None


def test_grown_region_contains_previous_one_and_keeps_other_axes():
    policy = RegionPolicy(SPACE, 0.0)
    region = policy.initial_region
    x = region.decode(np.array([[1.0, 0.5, 1.0]]))[0]
    grown = policy.grow_region(region, x, grow_all_axes=False)
    assert grown.origin[0] <= region.origin[0] and grown.encode(x)[0] == pytest.approx(0.5)
    assert np.array_equal(grown.width[1:], region.width[1:])


def test_coarse_region_is_recentered_at_initial_size():
    policy = RegionPolicy(SPACE, 0.0)
    region = policy.initial_region
    for _ in range(3):
        assert not policy.is_coarse
        x = region.decode(np.array([[1.0, 0.5, 0.5]]))[0]
        region = policy.grow_region(region, x, grow_all_axes=False)
    assert policy.is_coarse
    region = policy.recenter_region(x)
    assert not policy.is_coarse and region.width == pytest.approx(policy.initial_region.width)
    assert region.encode(x)[0] == pytest.approx(0.5)
