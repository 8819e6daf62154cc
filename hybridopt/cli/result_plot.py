"""The image that `hybridopt run --plot` writes."""

import contextlib
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from hybridopt.cli.output_files import check_plot_file, select_writable_path
from hybridopt.cli.warning_output import print_warnings
from hybridopt.core.front_result import FrontResult
from hybridopt.core.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CREATOR = "hybridopt run --plot"  # in the image's metadata, by which a later run recognizes it
FIGURE_WIDTH, ROW_HEIGHT, BAR_HEIGHT = 12, 3.3, 0.1  # inches


def check_plot_path(path: Path, protected_paths: Sequence[Path] = ()) -> None:
    """Raise unless matplotlib is installed, and `path` is unused or holds an earlier plot."""
    check_plot_file(path, lambda text: CREATOR in text, protected_paths)


def write_plot(path: Path, result: Result | FrontResult, objective_names: Sequence[str]) -> None:
    """Draw the front, or else the convergence, the importances and the slices."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    with print_warnings("run"):
        if isinstance(result, FrontResult):
            size = 2 + 2.5 * len(objective_names)
            figure.set_size_inches(size, 0.75 * size)
            result.plot(figure, objective_names)
        else:
            _draw_result(figure, result)
    figure.savefig(select_writable_path(path, check_plot_path), metadata={"Creator": CREATOR})


def _draw_result(figure: Figure, result: Result) -> None:
    from hybridopt.core.explanation.plots import MAX_BAR_COUNT, MAX_COLUMN_COUNT, MAX_SLICE_COUNT

    try:
        parameter_count = len(result.compute_importances())
    except ValueError as error:
        warnings.warn(f"the plot has no importances: {error}", stacklevel=1)
        result.plot(figure.add_subplot())
        return
    slice_row_count = math.ceil(min(parameter_count, MAX_SLICE_COUNT) / MAX_COLUMN_COUNT)
    heights = (ROW_HEIGHT + BAR_HEIGHT * min(parameter_count, MAX_BAR_COUNT), ROW_HEIGHT * slice_row_count)
    figure.set_size_inches(FIGURE_WIDTH, sum(heights))
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    convergence_axes, importance_axes = top.subplots(1, 2, width_ratios=(3, 2))
    result.plot(convergence_axes)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # compute_importances has warned
        result.plot_importances(importance_axes)
        with contextlib.suppress(ValueError):  # every parameter is fixed
            result.plot_slices(figure=cast("Figure", bottom))
