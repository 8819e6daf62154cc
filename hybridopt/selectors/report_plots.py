"""The figures of a study's report."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hybridopt.selectors.simulation import SimulationResult

BLUE, ORANGE, GREY = "#2a6fb0", "#d9730d", "#888888"
LINE_STYLES = ("-", "--", ":", "-.")  # with 10 colours, for up to 40 distinct curves
MAX_PLOTTED_FEATURES = 20
FIGURE_WIDTH = 9  # inches


def plot_boxes(study: Study, algorithm_indices: IntArray) -> Figure:
    """Draw a box plot of the values of each algorithm, the virtual best and the selector."""
    series = [("virtual best", study.virtual_best_values)]
    series += [("selector", study.selection.values)] if study.selection else []
    highlighted_count = len(series)
    series += [(_format_label(study.scenario.algorithms[j]), study.values[:, j]) for j in algorithm_indices]
    figure = _create_figure(FIGURE_WIDTH, 0.8 + 0.25 * len(series))
    axes = figure.subplots()
    artists = axes.boxplot(
        [_clip_for_axis(study, values) for _, values in series],
        orientation="horizontal",
        tick_labels=[name for name, _ in series],
        whis=(0, 100),
        widths=0.6,
        showmeans=True,
        patch_artist=True,
        meanprops={"marker": "D", "markersize": 4, "markerfacecolor": "black", "markeredgecolor": "white"},
        medianprops={"color": "black"},
    )
    for i, box in enumerate(artists["boxes"]):
        box.set(facecolor=ORANGE if i < highlighted_count else BLUE, alpha=0.6)
    axes.invert_yaxis()
    axes.set(xlabel=_format_label(study.metric), xscale=_get_axis_scale(study))
    return figure


def plot_distribution_functions(study: Study, algorithm_indices: IntArray) -> Figure:
    """Draw the empirical distribution function of each algorithm and of the virtual best."""
    figure = _create_figure(FIGURE_WIDTH, max(4.2, 0.6 + 0.17 * len(algorithm_indices)))
    axes = figure.subplots()
    _draw_ecdf(study, axes, study.virtual_best_values, "virtual best", "black")
    for i, j in enumerate(algorithm_indices):
        style = LINE_STYLES[i // 10 % len(LINE_STYLES)]
        _draw_ecdf(study, axes, study.values[:, j], study.scenario.algorithms[j], f"C{i % 10}", style)
    # Explicit handles, because matplotlib otherwise omits a label that starts with an underscore.
    figure.legend(
        axes.lines, [str(line.get_label()) for line in axes.lines], loc="outside right upper", fontsize=8
    )
    return figure


def plot_win_matrix(study: Study, algorithm_indices: IntArray) -> Figure:
    """Draw the percentage of instances on which each algorithm is better than each other one."""
    costs = study.costs[:, algorithm_indices]
    win_percentages = np.array([100 * np.mean(column[:, None] < costs, axis=0) for column in costs.T])
    names = [_format_label(study.scenario.algorithms[j]) for j in algorithm_indices]
    height = min(8.5, 3.5 + 0.2 * len(names))
    figure = _create_figure(height + 1, height)
    axes = figure.subplots()
    image = axes.imshow(win_percentages, cmap="Blues", vmin=0)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    figure.colorbar(image, shrink=0.8, label="% of instances where the row beats the column")
    return figure


def plot_pairs(study: Study, algorithm_indices: IntArray) -> Figure:
    """Draw a scatter plot for each pair of 2 to 4 algorithms."""
    pairs = list(combinations(algorithm_indices, 2))
    row_count, column_count = -(-len(pairs) // 3), min(3, len(pairs))
    figure = _create_figure(3.1 * column_count, 3 * row_count)
    names = study.scenario.algorithms
    for axes, (i, j) in zip(figure.subplots(row_count, column_count, squeeze=False).flat, pairs, strict=True):
        _draw_scatter(study, axes, study.values[:, i], study.values[:, j], names[i], names[j])
    return figure


def plot_selector_against_single_best(study: Study, selection: SimulationResult) -> Figure:
    """Draw a scatter plot and the distribution functions of the selector and the baselines."""
    figure = _create_figure(FIGURE_WIDTH, 4.2)
    scatter_axes, ecdf_axes = figure.subplots(1, 2)
    single_best_values = study.values[:, study.single_best_index]
    _draw_scatter(study, scatter_axes, single_best_values, selection.values, "single best", "selector")
    _draw_ecdf(study, ecdf_axes, study.virtual_best_values, "virtual best", GREY)
    _draw_ecdf(study, ecdf_axes, single_best_values, "single best", BLUE)
    _draw_ecdf(study, ecdf_axes, selection.values, "selector", ORANGE)
    ecdf_axes.legend()
    return figure


def plot_importance(selection: SimulationResult) -> Figure:
    """Draw the importance of the most important features in each fold."""
    percentages = 100 * np.array([fold.model.importance for fold in selection.folds])
    indices = np.argsort(-percentages.mean(axis=0))[:MAX_PLOTTED_FEATURES]
    figure = _create_figure(FIGURE_WIDTH, 0.8 + 0.25 * indices.size)
    axes = figure.subplots()
    positions = np.arange(indices.size)
    axes.barh(positions, percentages[:, indices].mean(axis=0), color=BLUE, alpha=0.35)
    axes.plot(percentages[:, indices].T, positions, "o", color=BLUE, markersize=3)
    axes.set_yticks(positions, [_format_label(selection.feature_names[i], 44) for i in indices])
    axes.invert_yaxis()
    axes.set_xlabel("importance (%)")
    return figure


def _create_figure(width: float, height: float) -> Figure:
    return import_optional("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def _draw_ecdf(study: Study, axes: Axes, values: FloatArray, name: str, color: str, style: str = "-") -> None:
    axes.ecdf(
        _clip_for_axis(study, values),
        complementary=study.scenario.maximize,
        label=_format_label(name),
        color=color,
        linestyle=style,
        linewidth=1.2,
    )
    axes.set(
        xlabel=_format_label(study.metric),
        xscale=_get_axis_scale(study),
        ylabel="fraction of instances at least this good",
    )


def _draw_scatter(study: Study, axes: Axes, x: FloatArray, y: FloatArray, x_name: str, y_name: str) -> None:
    x, y = _clip_for_axis(study, x), _clip_for_axis(study, y)
    limits = [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(limits, limits, color=GREY, linewidth=0.8)
    axes.plot(x, y, "o", color=BLUE, markersize=3.5, markeredgewidth=0, alpha=0.5)
    scale = _get_axis_scale(study)
    axes.set(xlabel=_format_label(x_name), ylabel=_format_label(y_name), xscale=scale, yscale=scale)


def _format_label(name: str, max_length: int = 32) -> str:
    """Truncate `name`, and escape the dollar signs that matplotlib would parse as a formula."""
    truncated = name if len(name) <= max_length else f"{name[: max_length - 9]}…{name[-8:]}"
    return truncated.replace("$", r"\$")


def _clip_for_axis(study: Study, values: FloatArray) -> FloatArray:
    """Raise a runtime of 0 to the smallest positive one, for the logarithmic axis."""
    if not study.scenario.is_runtime:
        return values
    return np.maximum(values, study.values[study.values > 0].min(initial=1.0))


def _get_axis_scale(study: Study) -> str:
    return "log" if study.scenario.is_runtime else "linear"
