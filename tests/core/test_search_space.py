"""The search space, and the map of a region to the unit cube."""

import math

import numpy as np
import pytest

from hybridopt import Choice, Integer, Real
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.search_space import SearchSpace

SPACE = SearchSpace(
    {
        "rate": Real(1e-4, 1, log=True),
        "fixed": (2, 2),
        "depth": Integer(-1, 2),
        "kind": Choice([1, 1.0, True]),
    }
)
POINT = {"rate": 0.01, "fixed": 2.0, "depth": 1, "kind": True}


def test_masks_exclude_fixed_variables():
    assert (SPACE.variable_count, SPACE.dimension, SPACE.free_indices.tolist()) == (4, 3, [0, 2, 3])
    assert SPACE.is_logarithmic.tolist() == [True, False, False]
    assert SPACE.is_discrete.tolist() == [False, True, True]
    assert SPACE.is_categorical.tolist() == [False, False, True]


def test_point_count_counts_integers_within_bounds():
    assert SearchSpace([(-1.5, 1.5), (0, 4), (7, 7)], integrality=[1, 1, 0]).point_count == 15
    assert SPACE.point_count == math.inf


@pytest.mark.parametrize("option", [1, 1.0, True])
def test_user_point_round_trip_preserves_types(option):
    point = POINT | {"kind": option}
    assert repr(SPACE.to_user_point(SPACE.parse_user_point(point, "x"))) == repr(point)


def test_user_point_is_copy():
    x = np.zeros(1)
    assert not np.shares_memory(SearchSpace([(0, 1)]).to_user_point(x), x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depth": 0.5}, r"x\['depth'\] is 0.5, but must be an integer"),
        ({"rate": 2}, r"x\['rate'\] is 2.0, outside"),
        ({"fixed": 3}, r"x\['fixed'\] is 3.0, outside"),
        ({"kind": "a"}, "not among its options"),
        ({"extra": 0}, "must be a dict with the keys"),
    ],
)
def test_parse_user_point_rejects_invalid_point(change, message):
    with pytest.raises(ValueError, match=message):
        SPACE.parse_user_point(POINT | change, "x")


def test_decode_gives_each_integer_equal_share_and_is_logarithmic():
    u = (np.arange(12) + 0.5) / 12
    x = SearchRegion(SPACE).decode(np.tile(u[:, None], 3))
    assert x[:, 0] == pytest.approx(10 ** (4 * u - 4)) and (x[:, 1] == 2).all()
    assert x[:, 2].tolist() == np.repeat([-1, 0, 1, 2], 3).tolist()
    assert x[:, 3].tolist() == np.repeat([0, 1, 2], 4).tolist()
    assert not np.signbit(x[x == 0]).any()  # -0.0 would be a second key for the same point


def test_decode_clips_any_input_to_bounds():
    x = SearchRegion(SPACE).decode(np.tile([[-np.inf], [0], [1], [7], [np.nan]], 3))
    assert ((SPACE.low <= x) & (x <= SPACE.high)).all()


def test_decode_inverts_encode():
    region = SearchRegion(SPACE)
    x = region.sample_points(np.random.default_rng(0), 50)
    assert region.decode(region.encode(x)) == pytest.approx(x, rel=1e-12)


def test_slopes_match_finite_differences():
    region = SearchRegion(SearchSpace({"a": Real(1e-3, 1e3, log=True), "b": (-2, 5)}))
    x, shifted = region.decode(np.add.outer([0, 1e-7], [0.3, 0.6]))
    assert region.compute_slopes(x) == pytest.approx((shifted - x) / 1e-7, rel=1e-5)


def test_sample_is_uniform_over_logarithmic_integers():
    region = SearchRegion(SearchSpace({"n": Integer(1, 10, log=True)}))
    counts = np.bincount(region.sample_points(np.random.default_rng(0), 5000)[:, 0].astype(int))
    assert counts[1:] == pytest.approx([500] * 10, rel=0.15)


def test_region_is_open_only_inside_bounds():
    region = SearchRegion(SearchSpace([(0, np.inf), (0, 1)], x0=[1, 1]), -3.0, 5.0)
    assert region.is_open_above.tolist() == [True, False] and not region.is_open_below.any()
    assert (region.origin.tolist(), region.width.tolist()) == ([0, 0], [5, 1])


@pytest.mark.parametrize("entry", [range(1, 3), "12", [False, True], Real(1, 5, "uniform")])
def test_entry_that_only_resembles_a_range_is_refused(entry):
    with pytest.raises(ValueError, match=r"bounds\['p'\] is"):
        SearchSpace({"p": entry})


def test_choice_takes_an_iterator_and_refuses_a_scalar():
    assert Choice(2**i for i in range(3)).options == (1, 2, 4)
    with pytest.raises(ValueError, match="non-empty list of options, got 3"):
        Choice(3)
