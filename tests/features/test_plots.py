import io
from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text

from hybridopt.features import compute, draw, plots

BOUNDS = [(-2, 2), (-1, 1)]
X = draw(BOUNDS, 300, rng=0)


def evaluate_double_well(x):
    return (x[..., 0] ** 2 - 1) ** 2 + 0.3 * x[..., 0] + x[..., 1] ** 2


def render_axes(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes[0]


def test_function_in_one_and_two_variables():
    x, y = render_axes(plots.function(np.sin, [(0, 3)])).lines[0].get_data()

    assert y == pytest.approx(np.sin(x))
    assert render_axes(plots.function(evaluate_double_well, BOUNDS, vectorized=True)).get_xlim() == (-2, 2)
    assert (
        render_axes(plots.function(evaluate_double_well, BOUNDS, vectorized=True, surface=True)).name == "3d"
    )
    with pytest.raises(ValueError, match="one or two variables"):
        plots.function(pytest.fail, [(0, 1)] * 3)


def test_attractors_are_drawn_at_the_local_minima():
    colors = (
        render_axes(plots.cell_mapping(X, evaluate_double_well(X), [6, 3], BOUNDS)).collections[0].get_array()
    )
    assert np.argwhere(colors[..., 0] < 0.2).tolist() == [[1, 1], [1, 4]]
    for surface in (False, True):
        figure = plots.barrier_tree(X, evaluate_double_well(X), [6, 3], BOUNDS, surface=surface)
        attractors = next(line for line in figure.axes[0].lines if line.get_label() == "attractor")
        assert attractors.get_xydata() == pytest.approx(np.array([[-1, 0], [1, 0]]))
        render_axes(figure)


def test_information_curve_peaks_at_the_feature():
    H = render_axes(plots.information_content(X, evaluate_double_well(X), rng=1)).lines[0].get_ydata()

    assert H.max() == compute(X, evaluate_double_well(X), sets="ic", rng=1)["ic.h.max"]


def test_comparisons_skip_undefined_features_and_keep_names_as_text():
    rows = [{"a": k, "b": -k, "c": k * k, "constant": 1, "undefined": np.nan} for k in range(4)]
    problems = {r"$\bad$": rows[:2], "second": rows[2], "third": rows[3]}
    heatmap = render_axes(plots.correlation(problems))
    names = [label.get_text() for label in heatmap.get_xticklabels()]

    assert sorted(names) == ["a", "b", "c"]
    assert heatmap.images[0].get_array()[names.index("a"), names.index("b")] == pytest.approx(-1)
    assert render_axes(plots.correlation(problems, of="problems")).images[0].get_array().shape == (3, 3)
    assert [text.get_text() for text in render_axes(plots.pca_map(problems)).texts] == list(problems)
    with pytest.raises(ValueError, match="three samples"):
        plots.pca_map({"one": rows[0]})


@pytest.mark.parametrize("plot", [plots.cell_mapping, plots.barrier_tree])
def test_variable_names_label_the_axes_as_plain_text(plot):
    names = [r"price $\bad$", "time"]
    axes = render_axes(plot(X, evaluate_double_well(X), 4, variable_names=names))

    assert [axes.get_xlabel(), axes.get_ylabel()] == names


def create_clustered_problems(count):
    """Return problems that nearly coincide in three clusters."""
    rng = np.random.default_rng(0)
    rows = np.eye(3)[np.arange(count) % 3] + 0.02 * rng.normal(size=(count, 3))
    return {f"problem {index}": dict(zip("abc", row, strict=True)) for index, row in enumerate(rows)}


@pytest.mark.parametrize(("count", "size"), [(8, (5, 4)), (24, (9, 7))])
def test_pca_map_has_a_legend_distinct_colors_and_disjoint_labels(count, size):
    problems = create_clustered_problems(count)
    figure = plots.pca_map(problems)
    figure.set_size_inches(size)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    boxes = [Text.get_window_extent(text) for text in axes.texts if text.get_visible()]

    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(problems)
    assert len({tuple(points.get_facecolor()[0]) for points in axes.collections}) == count
    assert len(boxes) == count
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_pca_map_labels_only_the_highlighted_problem():
    problems = create_clustered_problems(70)

    assert [text.get_text() for text in plots.pca_map(problems, highlight="problem 65").axes[0].texts] == [
        "problem 65"
    ]
    with pytest.raises(ValueError, match="highlight is 'other'"):
        plots.pca_map(problems, highlight="other")
