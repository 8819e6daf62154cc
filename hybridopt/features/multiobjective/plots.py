"""Heat maps of a gradient field. They require the `plot` extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from hybridopt.features.multiobjective.efficient_sets import find_efficient_sets
from hybridopt.features.multiobjective.gradient_field import GradientField
from hybridopt.features.plot_axes import prepare_axes, set_variable_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_SCATTER_RESOLUTION = 200  # cells per variable that the objective space shows, besides the efficient ones
MIN_HEIGHT = 0.1  # the lower end of the logarithmic colour scale; terminal cells have height 0


def plot_gradient_field(
    field: GradientField,
    *,
    space: Literal["decision", "objective"] = "decision",
    axis_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the heights of a gradient field on a logarithmic scale, with its local efficient sets.

    Parameters
    ----------
    field : GradientField
    space : {"decision", "objective"}
        Whether the axes are the variables or the objectives.
    axis_names : two strings, optional
        The axis labels; by default x1 and x2, or f1 and f2.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    if space not in ("decision", "objective"):
        raise ValueError(f"space is {space!r}, but must be 'decision' or 'objective'")
    axes, heights = prepare_axes(ax), np.maximum(field.heights, MIN_HEIGHT)
    style = {"cmap": "YlGnBu_r", "norm": "log", "vmin": MIN_HEIGHT, "vmax": max(np.nanmax(heights), 1)}
    if space == "decision":
        extent = field.bounds.ravel()
        heatmap = axes.imshow(heights.T, origin="lower", extent=extent, aspect="auto", **style)
    else:
        stride = -(-len(heights) // MAX_SCATTER_RESOLUTION)
        values, heights = field.values[::stride, ::stride].reshape(-1, 2), heights[::stride, ::stride].ravel()
        order = np.argsort(-heights)  # the lowest cells are drawn last, on top
        heatmap = axes.scatter(*values[order].T, c=heights[order], s=4, linewidth=0, rasterized=True, **style)
    axes.figure.colorbar(heatmap, ax=axes, label="height")
    if sets := find_efficient_sets(field):
        coordinates = np.vstack([item.points if space == "decision" else item.values for item in sets])
        is_nondominated = np.concatenate([item.is_nondominated for item in sets])
        for label, mask, color in (
            ("locally efficient", ~is_nondominated, "orange"),
            ("non-dominated", is_nondominated, "red"),
        ):
            # Without clipping, the axes' frame does not hide a set on a bound.
            options = {"markersize": 2.5, "zorder": 3, "clip_on": False, "in_layout": False}
            axes.plot(*coordinates[mask].T, ".", color=color, label=label, **options)
        axes.legend(
            ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, markerscale=4, fontsize=9
        )
    set_variable_labels(axes, ("f1", "f2") if axis_names is None and space == "objective" else axis_names)
    return axes.figure
