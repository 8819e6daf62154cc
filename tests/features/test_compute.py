import math
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from hybridopt.features import SETS, compute, dispersion, draw, of_function, pairwise

BOUNDS = [(-4, 6), (-3, 5)]
X = draw(BOUNDS, rng=0)
FAST_CONTROLS = {"ela_local.local_searches": 1, "ela_conv.nsample": 20}


def evaluate_objective(x):
    return np.sin(2 * x[0]) * np.cos(1.5 * x[1]) + 0.05 * x @ x


Y = np.array(list(map(evaluate_objective, X)))


def drop_costs(features):
    return {name: value for name, value in features.items() if ".costs_" not in name}


def test_default_sets_follow_arguments_and_never_call_fun():
    def get_computed_sets(**options):
        return {name.split(".")[0] for name in compute(X, Y, fun=pytest.fail, **options)}

    assert get_computed_sets() == {"basic", "ela_distr", "ela_meta", "ela_level", "nbc", "disp", "ic", "pca"}
    assert get_computed_sets(blocks=3) == set(SETS) - {"ela_conv", "ela_curv", "ela_local"}


@pytest.mark.parametrize("name", ["ela_conv", "ela_curv", "ela_local"])
def test_evaluations_are_counted_and_within_bounds(name):
    calls = []
    features = compute(
        X, Y, sets=name, bounds=BOUNDS, fun=lambda x: calls.append(x) or evaluate_objective(x), rng=0
    )

    assert features[f"{name}.costs_fun_evals"] == len(calls) > 0
    assert np.all(np.abs(np.array(calls) - 1) <= [5, 4])


def test_seeded_sets_are_independent_and_preserve_global_rng():
    state = np.random.get_state()[1].copy()
    all_features = compute(X, Y, sets=SETS, blocks=4, fun=evaluate_objective, rng=3, controls=FAST_CONTROLS)
    for name in SETS:
        set_features = drop_costs(
            compute(X, Y, sets=name, blocks=4, fun=evaluate_objective, rng=3, controls=FAST_CONTROLS)
        )
        assert set_features == pytest.approx({key: all_features[key] for key in set_features}, nan_ok=True)
    assert np.array_equal(np.random.get_state()[1], state)


@pytest.mark.parametrize(("scale", "offset"), [(7.3, 100), (1e-200, 0), (1e300, -1e300)])
def test_normalized_features_are_invariant_to_offset_and_scale(scale, offset):
    options = {"sets": set(SETS) - {"ela_curv", "ela_local"}, "blocks": 4, "rng": 0, "normalize": True}
    transformed = compute(
        X, scale * Y + offset, fun=lambda x: scale * evaluate_objective(x) + offset, **options
    )

    assert drop_costs(transformed) == pytest.approx(
        drop_costs(compute(X, Y, fun=evaluate_objective, **options)), rel=1e-6, abs=1e-9, nan_ok=True
    )


def test_multiple_objectives_return_features_and_ratios():
    merged = compute(X, np.column_stack([Y, X[:, 0] ** 3]), sets="nbc", rng=0)
    first, second = (compute(X, y, sets="nbc", rng=0)["nbc.nn_nb.cor"] for y in (Y, X[:, 0] ** 3))

    assert [merged[f"{k}.nbc.nn_nb.cor"] for k in ("f1", "f2", "f1/f2")] == pytest.approx(
        [first, second, first / second]
    )


def test_dataframes_match_arrays_and_reject_misaligned_index():
    frame, series = pd.DataFrame(X), pd.Series(Y)

    assert drop_costs(compute(frame, series, rng=0)) == pytest.approx(
        drop_costs(compute(X, Y, rng=0)), nan_ok=True
    )
    with pytest.raises(ValueError, match="different orders"):
        compute(frame, series.sort_values())


def test_constant_y_returns_nan_instead_of_rounding_error():
    f = compute(X, np.full(len(X), 0.1), blocks=3)

    for name in ("ela_meta.lin_simple.adj_r2", "ela_distr.skewness", "nbc.nb_fitness.cor", "bt.min.depth"):
        assert math.isnan(f[name]), name
    assert (f["ic.h.max"], f["disp.ratio_mean_10"], f["ela_meta.lin_simple.coef.max"]) == (0, 1, 0)


def test_information_content_ignores_duplicate_rows():
    options = {"sets": "ic", "controls": {"ic.nn.start": 0}}

    assert drop_costs(compute(np.vstack([X, X[:9]]), [*Y, *Y[:9]], **options)) == drop_costs(
        compute(X, Y, **options)
    )


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 14), st.integers(2, 4)),
        elements=st.sampled_from([0, 1, -2, 0.5, 1e9]),
    )
)
def test_small_and_tied_samples_return_every_feature(table):
    options = {"bounds": (-2, 1e9), "fun": np.sum, "controls": FAST_CONTROLS, "rng": 0}
    features = compute(table[:, 1:], table[:, 0], sets=SETS, blocks=3, **options)

    assert len(features) == 343 and all(type(value) is float for value in features.values())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": np.where(np.arange(100) == 7, np.inf, Y)}, r"y\[7\]"),
        ({"y": Y[1:]}, "100 rows but y has 99"),
        ({"X": [["a", 1]] * 100}, "real numbers"),
        ({"sets": "ela_mta"}, "unknown feature set"),
        ({"sets": "gcm"}, "blocks"),
        ({"sets": "ela_conv", "fun": None}, "needs the function"),
        ({"bounds": (0, 1)}, "outside the bounds"),
        ({"bounds": [(-4, 6), (5, -3)]}, r"bounds\[1\].*reversed"),
        ({"bounds": (-4, np.inf)}, "finite bounds"),
        ({"bounds": (np.nan, 6)}, "NaN"),
        ({"blocks": [2, 2, 2]}, "blocks"),
        ({"blocks": 10**6, "sets": ["ela_conv", "limo"]}, "cells"),
        ({"controls": {"ic.nn.strat": 0}}, "ic.nn.start"),
        ({"controls": {"ic.nn.start": 100}, "sets": ["ela_conv", "ic"]}, "allow 99"),
        ({"controls": {"ela_local.optim.lower": 1e3}, "sets": ["ela_conv", "ela_local"]}, "empty range"),
        ({"controls": {"ela_local.optim.upper": [1, 1, 1]}, "sets": "ela_local"}, "3 numbers for 2"),
    ],
)
def test_invalid_input_raises_before_evaluation(overrides, message):
    with pytest.raises(ValueError, match=message):
        compute(**{"X": X, "y": Y, "fun": pytest.fail} | overrides)


@pytest.mark.parametrize("decimals", [0, 15])
@pytest.mark.parametrize("p", [1.0, 2.0, 3.0, np.inf])
def test_chunked_distance_statistics_match_scipy(monkeypatch, decimals, p):
    for module in (pairwise, dispersion):
        monkeypatch.setattr(module, "MAX_CHUNK_PAIRS", 5000)
    points = draw([(-5, 5)] * 6, 1100, rng=1).round(decimals)  # more than one tile
    distances = pdist(points, "minkowski", p=p)

    with threadpool_limits(3, "blas"):
        statistics = dispersion.compute_distance_statistics(points, p)
    assert statistics == pytest.approx((distances.mean(), np.median(distances)), rel=1e-12)


@pytest.mark.parametrize("layout", ["uniform", "sorted clusters", "outlier"])
def test_estimated_distance_statistics_are_close_to_exact_ones(monkeypatch, layout):
    monkeypatch.setattr(dispersion, "MAX_EXACT_POINT_COUNT", 1000)
    for module in (pairwise, dispersion):
        monkeypatch.setattr(module, "MAX_CHUNK_PAIRS", 50_000)
    points = draw([(-5, 5)] * 6, 3000, rng=1)
    if layout == "sorted clusters":
        points[:600] += 100
    elif layout == "outlier":
        points[0] = 1e6
    distances = pdist(points)

    statistics = dispersion.compute_distance_statistics(points, 2.0)
    assert statistics == pytest.approx((distances.mean(), np.median(distances)), rel=5e-3)


def test_peak_memory_is_below_distance_matrix_size():
    points = draw(BOUNDS, 8000, rng=0)
    compute(X, Y, blocks=3)  # excludes compilation from the measurement
    tracemalloc.start()
    compute(points, points[:, 0] ** 2, blocks=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8 * 8000**2 / 2 / 3


def test_bounds_accept_lb_ub_objects_and_any_dimension():
    assert np.array_equal(draw(SimpleNamespace(lb=[-4, -3], ub=[6, 5]), rng=0), X)
    assert draw([(0, 1)] * 2500, 2).shape == (2, 2500)


def test_replications_use_independent_samples():
    calls = []
    rows = of_function(
        lambda x: calls.append(x) or evaluate_objective(x), BOUNDS, 30, replications=3, sets="nbc", rng=0
    )

    assert len(calls) == 90 and len({row["nbc.nn_nb.cor"] for row in rows}) == 3


def test_non_finite_value_error_carries_sample():
    values = iter([1.0, 2.0, 3.0, 4.0, math.nan, 6.0])
    with pytest.raises(ValueError, match="not finite at 1 of 3") as error_info:
        of_function(lambda x: next(values), BOUNDS, 3, replications=2)

    assert len(error_info.value.features) == 1 and error_info.value.y[2] == 6
