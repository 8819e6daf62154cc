"""The plots that the page offers, by their titles."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from hybridopt.features import plots
from hybridopt.features.plot_axes import prepare_axes, set_variable_labels
from hybridopt.gui.analysis import Analysis
from hybridopt.gui.batch import Batch
from hybridopt.gui.samples import NamedSample
from hybridopt.gui.solver import Solution

GRID_PLOT_TITLES = ("Cell mapping", "Barrier tree", "Barrier tree in 3-D")
BATCH_PLOT_TITLES = ("PCA map", "Correlation of problems", "Correlation of features")
MAX_PANELS = 12  # in the plot of a sample


def list_landscape_plots(analysis: Analysis, approach: str = "min") -> dict[str, Callable[[], Figure]]:
    """Return the plots that apply to the sample, each as a function that draws it."""
    sample, dimension = analysis.sample, analysis.sample.X.shape[1]
    available: dict[str, Callable[..., Figure]] = {}
    if sample.problem and dimension <= 2:
        available["Function"] = partial(
            plots.function, sample.problem.fun, sample.problem.bounds, vectorized=True
        )
    if sample.problem and dimension == 2:
        available["Surface"] = partial(available["Function"], surface=True)
    available["Sample"] = partial(plot_sample, sample)
    if analysis.blocks and dimension == 2:
        arguments = sample.X, sample.y, analysis.blocks, sample.bounds
        options: dict[str, Any] = {"approach": approach, "variable_names": sample.variable_names}
        plot_tree = partial(plots.barrier_tree, *arguments, **options, objective_name=sample.objective_name)
        grid_plots = (
            partial(plots.cell_mapping, *arguments, **options),
            plot_tree,
            partial(plot_tree, surface=True),
        )
        available |= zip(GRID_PLOT_TITLES, grid_plots, strict=True)
    available["Information content"] = partial(plots.information_content, sample.X, sample.y, rng=sample.seed)
    return available


def plot_sample(sample: NamedSample) -> Figure:
    """Plot a sample in two variables coloured by its values, or else its values against each variable."""
    names = sample.variable_names
    if len(names) == 2:
        axes = prepare_axes()
        colorbar = axes.figure.colorbar(axes.scatter(*sample.X.T, c=sample.y, s=24), ax=axes)
        colorbar.set_label(sample.objective_name, parse_math=False)
        set_variable_labels(axes, names)
        return axes.figure
    figure, panel_count = Figure(), min(len(names), MAX_PANELS)
    figure.set_layout_engine("tight", pad=0.3)
    column_count = math.ceil(math.sqrt(panel_count))
    for index in range(panel_count):
        axes = figure.add_subplot(math.ceil(panel_count / column_count), column_count, index + 1)
        axes.plot(sample.X[:, index], sample.y, ".", markersize=6 / column_count)
        is_first_column = index % column_count == 0
        set_variable_labels(axes, [names[index], sample.objective_name if is_first_column else ""])
        axes.tick_params(labelleft=is_first_column, labelsize=8)
        axes.xaxis.label.set_fontsize(8)
        axes.yaxis.offsetText.set_fontsize(8)
    if panel_count < len(names):
        figure.suptitle(f"The first {panel_count} of {len(names)} variables", fontsize=10)
    return figure


def plot_solution(solution: Solution) -> Figure:
    """Plot the convergence of the run."""
    axes = prepare_axes()
    solution.result.plot(axes)
    return axes.figure


def plot_batch(batch: Batch, title: str, highlight: str) -> Figure:
    """Draw the plot of BATCH_PLOT_TITLES named `title`. `highlight` applies if it names a problem."""
    problems, axes = batch.features_by_problem, prepare_axes()
    if title == "PCA map":
        return plots.pca_map(problems, highlight=highlight if highlight in problems else None, ax=axes)
    return plots.correlation(problems, of=title.split()[-1], ax=axes)
