"""The plots of a result's importances, and of slices through its best point."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.core.explanation.sensitivity import SensitivityAnalysis
from hybridopt.core.parameters import Choice

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_BAR_COUNT, MAX_SLICE_COUNT, MAX_COLUMN_COUNT = 30, 12, 4
SLICE_POINT_COUNT = 200
MAX_SLICE_DISTANCE = 1e-3  # in the unit cube, of an evaluation that is drawn on a slice
MAX_LABEL_LENGTH = 24


def plot_importances(analysis: SensitivityAnalysis, ax: Axes | None) -> Axes:
    names = list(analysis.importances)[:MAX_BAR_COUNT]
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=(6.4, 1.4 + 0.3 * len(names)), layout="constrained")[1]
    bars = ax.barh(range(len(names)), [analysis.importances[name] for name in names])
    ax.bar_label(bars, fmt="{:.1%}", padding=3)
    ax.set_yticks(range(len(names)), list(map(_shorten_label, names)), parse_math=False)
    ax.yaxis.set_inverted(True)
    ax.margins(x=0.2)
    ax.set(xlabel="share of the total effects", title=f"Importances ({_describe_model(analysis)})")
    return ax


def plot_slices(analysis: SensitivityAnalysis, names: Sequence[str] | None, figure: Figure | None) -> Figure:
    space, best_x = analysis.space, analysis.sample.x[analysis.sample.best_index]
    is_active = space.find_active(best_x) & (space.low < space.high)
    index_by_name = {name: i for i, name in enumerate(analysis.names) if is_active[i]}
    if names is None:
        names = [name for name in analysis.importances if name in index_by_name][:MAX_SLICE_COUNT]
    names = [names] if isinstance(names, str) else names
    if not names or not set(names) <= index_by_name.keys():
        raise ValueError(
            f"names must be among the parameters that vary at x, {list(index_by_name)}; got {names}"
        )
    row_count = math.ceil(len(names) / MAX_COLUMN_COUNT)
    column_count = math.ceil(len(names) / row_count)
    figure = figure or import_optional("matplotlib.pyplot", "plot").figure(
        figsize=(max(3.2 * column_count, 6.4), 2.6 * row_count + 1), layout="constrained"
    )
    handles: dict[str, Artist] = {}
    for position, name in enumerate(names):
        ax = figure.add_subplot(row_count, column_count, position + 1, sharey=next(iter(figure.axes), None))
        _plot_slice(ax, analysis, index_by_name[name])
        ax.set_xlabel(_shorten_label(name), parse_math=False)
        ax.set_ylabel("" if position % column_count else "value")
        handles |= {label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)}
    figure.suptitle(f"Predicted slices through the best point ({_describe_model(analysis)})")
    figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _plot_slice(ax: Axes, analysis: SensitivityAnalysis, index: int) -> None:
    sample, space = analysis.sample, analysis.space
    best_x, axis = sample.x[sample.best_index], int(np.searchsorted(space.free_indices, index))
    points = np.tile(best_x, (len(coordinates := _list_coordinates(analysis, axis)), 1))
    points[:, index] = coordinates
    parameter = space.parameters[index]
    style = "D" if isinstance(parameter, Choice) else "--"
    ax.plot(coordinates, analysis.predict_values(points), style, fillstyle="none", label="model prediction")

    offsets = np.abs(analysis.region.encode(sample.x) - analysis.region.encode(best_x))
    offsets[:, axis] = 0.0
    is_shown = (offsets <= MAX_SLICE_DISTANCE).all(axis=1) & np.isfinite(sample.values) & ~sample.is_pruned
    for label, mask, marker, color in (
        ("evaluated on the slice", is_shown & sample.is_feasible, ".", "grey"),
        ("infeasible", is_shown & ~sample.is_feasible, "x", "darkorange"),
    ):
        if mask.any():
            ax.plot(sample.x[mask, index], sample.values[mask], marker, color=color, label=label)
    ax.plot(best_x[index], sample.best_value, "*", color="firebrick", ms=12, label="best point")
    if isinstance(parameter, Choice):
        labels = [_shorten_label(getattr(option, "__name__", option)) for option in parameter.options]
        ax.set_xticks(coordinates, labels, parse_math=False, rotation=30, ha="right")
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif parameter.log:
        ax.set_xscale("log")
    elif space.is_integer[index]:
        ax.locator_params(axis="x", integer=True)


def _list_coordinates(analysis: SensitivityAnalysis, axis: int) -> FloatArray:
    space, index = analysis.space, analysis.space.free_indices[axis]
    if space.is_categorical[axis]:
        return np.arange(space.high[index] + 1)
    points = np.tile(np.linspace(0, 1, SLICE_POINT_COUNT)[:, None], space.dimension)
    return np.unique(analysis.region.decode(points)[:, index])


def _describe_model(analysis: SensitivityAnalysis) -> str:
    return (
        "unreliable model"
        if analysis.describe_unreliability()
        else f"model R² = {analysis.explained_share:.2f}"
    )


def _shorten_label(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"
