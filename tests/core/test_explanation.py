"""The importances of a result, and its plots."""

import copy
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

from hybridopt import Choice, Integer, Real, minimize

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def evaluate_mixed_function(p):
    """The variances of its terms are 2/3, 2 and 4/3."""
    return {"a": 1, "b": 0, "c": 2}[p["kind"]] + p["n"] + np.log10(p["rate"])


@pytest.fixture(scope="module")
def mixed_result():
    space = {
        "kind": Choice(["a", "b", "c"]),
        "n": Integer(1, 5),
        "rate": Real(1e-4, 1, log=True),
        "$unused_$": (0, 1),
        "fixed": (2, 2),
    }
    return minimize(evaluate_mixed_function, space, 600, rng=0)


def test_interaction_counts_although_evaluations_cluster():
    def evaluate_ishigami(x):
        return np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0])

    importances = minimize(evaluate_ishigami, [(-np.pi, np.pi)] * 3, 900, rng=0).compute_importances()
    assert list(importances) == ["x0", "x1", "x2"]
    total_effects = np.array([0.5576, 0.4424, 0.2437])  # analytic
    assert list(importances.values()) == pytest.approx(total_effects / total_effects.sum(), abs=0.02)


def test_shares_hold_for_each_parameter_type(mixed_result):
    expected = {"n": 1 / 2, "rate": 1 / 3, "kind": 1 / 6, "$unused_$": 0, "fixed": 0}
    assert mixed_result.compute_importances() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("scale", [1e-200, -1e300])
def test_shares_do_not_depend_on_the_unit_of_fun(scale):
    result = minimize(lambda x: scale * (2 * x[0] + x[1]), [(0, 1)] * 2, 600, rng=0, maximize=scale < 0)
    assert result.compute_importances() == pytest.approx({"x0": 0.8, "x1": 0.2}, abs=0.01)


def test_failed_region_is_left_out():
    result = minimize(lambda x: np.nan if x[0] > 0.5 else 2 * x[0] + x[1], [(0, 1)] * 3, 900, rng=0)
    # Over the whole box, x0 would have 0.8. The region's edge is estimated, which adds about 0.06.
    assert result.compute_importances() == pytest.approx({"x0": 0.5, "x1": 0.5, "x2": 0}, abs=0.1)


def test_conditional_parameter_counts_only_where_it_is_active():
    space = {"on": Choice([False, True]), "a": Real(-1, 1, active_if={"on": [True]}), "b": (-1, 1)}
    result = minimize(lambda p: p.get("a", 0) + p["b"], space, 600, rng=0)
    assert result.compute_importances() == pytest.approx({"b": 4 / 7, "a": 2 / 7, "on": 1 / 7}, abs=0.02)


def test_exhausted_space_gives_exact_shares():
    result = minimize(lambda p: p["a"] ^ p["b"], dict.fromkeys("abc", Integer(0, 1)), 20, rng=0)
    assert result.compute_importances() == pytest.approx({"a": 0.5, "b": 0.5, "c": 0}, abs=0.01)


def test_constant_function_has_zero_importances():
    assert minimize(lambda x: 1.0, [(0, 1)] * 2, 600, rng=0).compute_importances() == {"x0": 0, "x1": 0}


def test_insufficient_evaluations_are_reported():
    with pytest.raises(ValueError, match="needs 4 evaluations"):
        minimize(lambda x: np.nan, [(0, 1)], 20).compute_importances()
    with pytest.warns(UserWarning, match="unreliable: the evaluations cover only"):
        minimize(lambda x: x @ x, [(-50, 50)] * 2, x0=[3, 3], local=True).compute_importances()
    with pytest.warns(UserWarning, match="unreliable: the model predicts only"):
        minimize(lambda x: np.sin(1e4 * x.sum()), [(0, 1)] * 2, 600, rng=0).compute_importances()


def test_copies_keep_the_explanation(mixed_result):
    importances = mixed_result.compute_importances()
    for result in (pickle.loads(pickle.dumps(mixed_result)), copy.deepcopy(mixed_result)):
        assert result.compute_importances() == importances and result.verdict == mixed_result.verdict


def test_plots_show_the_shares_and_the_slices(mixed_result):
    bar_figure, slice_figure = Figure(), Figure()
    ax = mixed_result.plot_importances(bar_figure.add_subplot())
    assert [bar.get_width() for bar in ax.patches] == list(mixed_result.compute_importances().values())
    axes = mixed_result.plot_slices(figure=slice_figure).axes
    assert [ax.get_xlabel() for ax in axes] == ["n", "rate", "kind", "$unused_$"]
    rates, predictions = axes[1].lines[0].get_data()
    assert predictions == pytest.approx(1 + np.log10(rates), abs=0.01)
    assert axes[1].lines[0].get_label() == "model prediction" and axes[1].get_xscale() == "log"
    bar_figure.draw_without_rendering()
    slice_figure.draw_without_rendering()
    with pytest.raises(ValueError, match="names must be among"):
        mixed_result.plot_slices(["fixed"])


def get_slice_lines(result):
    return {line.get_label(): line for line in result.plot_slices(figure=Figure()).axes[0].lines}


def test_slice_marks_infeasible_evaluations():
    lines = get_slice_lines(
        minimize(lambda x: (x[0], [x[0] - 0.5]), [(0, 1)], 40, rng=0, constraints=True, maximize=True)
    )
    assert lines["evaluated on the slice"].get_xdata().max() < 0.5 + 1e-7
    assert lines["infeasible"].get_xdata().min() > 0.5


def test_slice_shows_no_estimate_as_an_evaluation():
    def train_model(x):
        for step in range(1, 17):
            yield (x[0] - 0.3) ** 2 + 1 / step

    result = minimize(train_model, [(0, 1)], 40, rng=0)
    points, values = get_slice_lines(result)["evaluated on the slice"].get_data()
    assert result.history.pruned.any() and len(points) == result.nfev - result.history.pruned.sum()
    assert values == pytest.approx((points - 0.3) ** 2 + 1 / 16)
