"""Plots of a landscape, and of the features of several problems. They require the `plot` extra.

Each function draws on the matplotlib axes `ax`, or on a new figure, and returns the figure.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.features.barrier_tree import build_tree
from hybridopt.features.computation import check_limits, make_sample
from hybridopt.features.controls import Controls
from hybridopt.features.information_content import compute_ic, compute_information_curves
from hybridopt.features.markov_chain import MarkovChain
from hybridopt.features.plot_axes import get_colors, prepare_axes, set_variable_labels
from hybridopt.features.sample import BoxLike, Sample, check_bounds, check_objective, make_batch_function
from hybridopt.features.statistics import center_and_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type FeaturesByProblem = Mapping[str, Mapping[str, float] | Sequence[Mapping[str, float]]]

RESOLUTION = 120  # evaluations per axis in the plot of a function of two variables
MAX_CELLS = 10_000
MAX_TICK_LABELS = 70  # per axis of a heatmap; above it, only every k-th row is labelled
MAX_LEGEND_ROWS, MAX_LEGEND_ENTRIES = 30, 60
MARKERS = "os^DvPX"  # 7 is coprime with the 10 hues of the palette


def function(
    fun: Callable[[FloatArray], ArrayLike],
    bounds: BoxLike,
    *,
    surface: bool = False,
    vectorized: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Plot the graph of a function of one variable, or the contours of a function of two.

    Parameters
    ----------
    fun : callable
        The objective. Non-finite values are left blank.
    bounds : pairs (low, high) or scipy.optimize.Bounds
        One or two pairs, each with low < high.
    surface : bool
        Draw a 3-D surface instead of contours.
    vectorized : bool
        Whether `fun` takes an (n, d) array of points.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    (lower, upper), evaluate = check_bounds(bounds), make_batch_function(fun, vectorized)
    if lower.size > 2 or (lower == upper).any():
        raise ValueError("bounds must have one or two variables, each with low < high")
    axes = prepare_axes(ax, is_3d=surface and lower.size == 2)
    if lower.size == 1:
        x = np.linspace(lower, upper, 1000)
        axes.plot(x, evaluate(x))
        axes.set(xlabel="x1", ylabel="f")
        return axes.figure
    x1, x2 = np.meshgrid(*np.linspace(lower, upper, RESOLUTION).T)
    values = evaluate(np.column_stack([x1.ravel(), x2.ravel()]))[:, 0]
    f = np.ma.masked_invalid(values.reshape(x1.shape))
    if surface:
        axes.plot_surface(x1, x2, f, cmap="viridis", rcount=60, ccount=60)
        axes.set_zlabel("f")
    else:  # levels at quantiles keep the minima of a function with a wide range visible
        levels = np.unique(np.quantile(f.compressed(), np.linspace(0, 1, 21))) if f.count() else np.empty(0)
        style = (
            {"levels": levels, "colors": get_colors("viridis", levels.size - 1)} if levels.size > 2 else {}
        )
        axes.figure.colorbar(axes.contourf(x1, x2, f, **style), ax=axes, label="f", format="%.3g")
    set_variable_labels(axes)
    return axes.figure


def cell_mapping(
    X: ArrayLike,
    y: ArrayLike,
    blocks: ArrayLike,
    bounds: BoxLike | None = None,
    *,
    approach: str = "min",
    variable_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the basins of attraction of a grid in two variables.

    Attractors are black, cells that can reach several attractors are grey, and empty cells are white.
    Arrows point towards the attractors that a cell can reach.

    Parameters
    ----------
    X, y, blocks, bounds
        As in `hybridopt.features.compute`, with two variables and one objective.
    approach : {"min", "mean", "near"}
        The value of a cell: the minimum or the mean of its points, or the value nearest to its centre.
    variable_names : two strings, optional
        The axis labels; by default x1 and x2.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    chain, axes = _build_chain(X, y, blocks, bounds, approach), prepare_axes(ax)
    grid, reachability = chain.grid, chain.compute_absorption_probabilities()
    colors = np.ones((grid.cell_count, 4))
    palette = get_colors("Set3", 12)[[0, 3, 4, 5, 6, 2, 7, 9, 11]]  # without grey and the lightest colours
    has_one_attractor = np.count_nonzero(reachability, axis=1) == 1
    basin_indices = reachability.argmax(axis=1)[has_one_attractor]
    colors[chain.transient_cells] = 0.85, 0.85, 0.85, 1
    colors[chain.transient_cells[has_one_attractor]] = palette[basin_indices % len(palette)]
    colors[chain.attractors] = 0.1, 0.1, 0.1, 1
    axes.pcolormesh(
        *_compute_cell_edges(chain), _reshape_to_grid(chain, colors), edgecolors="white", linewidth=0.5
    )
    rows, columns = np.nonzero(chain.hitting_probabilities > 0.01)
    if rows.size:
        origins = grid.compute_centers(chain.transient_cells[rows])
        arrows = (grid.compute_centers(chain.attractors[columns]) - origins) / grid.widths
        lengths = 0.15 + 0.3 * chain.hitting_probabilities[rows, columns, None]  # in cell widths
        arrows *= lengths * grid.widths / np.linalg.norm(arrows, axis=1, keepdims=True)
        axes.quiver(*origins.T, *arrows.T, angles="xy", scale_units="xy", scale=1, width=0.003)
    set_variable_labels(axes, variable_names)
    axes.set_title(f"Cell mapping ({approach}). Attractors: {chain.attractors.size}")
    return axes.figure


def barrier_tree(
    X: ArrayLike,
    y: ArrayLike,
    blocks: ArrayLike,
    bounds: BoxLike | None = None,
    *,
    approach: str = "min",
    surface: bool = False,
    variable_names: Sequence[str] | None = None,
    objective_name: str = "f",
    ax: Axes | None = None,
) -> Figure:
    """Plot the barrier tree of a grid in two variables, over the values of its cells.

    Parameters
    ----------
    X, y, blocks, bounds, approach, variable_names, ax
        As in `cell_mapping`.
    surface : bool
        Draw the tree on a 3-D surface instead of a heatmap.
    objective_name : str
        The name of y in the label of the cell values.

    Returns
    -------
    matplotlib.figure.Figure
    """
    chain, axes = _build_chain(X, y, blocks, bounds, approach), prepare_axes(ax, is_3d=surface)
    cells, parents = np.arange(chain.grid.cell_count), build_tree(chain).parents
    points = np.column_stack([chain.grid.compute_centers(cells), chain.values])
    value_label = f"{objective_name} of the cell"
    if surface:
        axes.computed_zorder = False  # otherwise the surface occludes the tree
        axes.plot_surface(*np.moveaxis(_reshape_to_grid(chain, points), 2, 0), cmap="viridis", alpha=0.55)
        axes.set_zlabel(value_label, parse_math=False)
    else:
        values = _reshape_to_grid(chain, chain.values)
        mesh = axes.pcolormesh(*_compute_cell_edges(chain), values, cmap="viridis", alpha=0.75)
        axes.figure.colorbar(mesh, ax=axes).set_label(value_label, parse_math=False)
        points = points[:, :2]
    for edge in parents.items():
        axes.plot(*points[list(edge)].T, color="black", linewidth=1.2)
    barriers = set(parents.values())
    node_styles: dict[str, tuple[IntArray | list[int], str, str]] = {
        "attractor": (chain.attractors, "o", "white"),
        "barrier": (list(barriers & parents.keys()), "^", "orange"),
        "root": (list(barriers - parents.keys()), "s", "red"),
    }
    for label, (indices, marker, color) in node_styles.items():
        axes.plot(*points[indices].T, marker, markerfacecolor=color, markeredgecolor="black", label=label)
    axes.legend(ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.13), frameon=False)
    set_variable_labels(axes, variable_names)
    axes.set_title(f"Barrier tree ({approach})")
    return axes.figure


@np.errstate(all="ignore")
def information_content(
    X: ArrayLike,
    y: ArrayLike,
    *,
    rng: np.random.Generator | int | None = None,
    controls: Controls | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the information content H and the partial information M against the slope threshold ε.

    Parameters
    ----------
    X, y, rng, controls
        As in `hybridopt.features.compute`. The markers are the `ic` features of the same arguments.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    sample = _create_sample(X, y, "ic", rng=rng, controls=controls)
    (epsilon, H, M), features, axes = compute_information_curves(sample), compute_ic(sample), prepare_axes(ax)
    axes.plot(np.log10(epsilon[1:]), H[1:], label="H, information content")
    axes.plot(np.log10(epsilon[1:]), M[1:], "--", label="M, partial information")
    markers = {
        "h.max at eps.max": (np.log10(features["eps.max"]), features["h.max"], "o"),
        "eps.s": (features["eps.s"], sample.controls["ic.settling_sensitivity"], "s"),
        "eps.ratio": (features["eps.ratio"], sample.controls["ic.info_sensitivity"] * features["m0"], "^"),
        "m0": (np.log10(epsilon[1:].min(initial=np.inf)), features["m0"], "D"),
    }
    for label, (log_epsilon, value, marker) in markers.items():
        axes.plot(log_epsilon, value, marker, color="black", label=label)
    axes.set(xlabel="log10 ε", title="Information content")
    axes.legend()
    return axes.figure


def correlation(problems: FeaturesByProblem, *, of: str = "features", ax: Axes | None = None) -> Figure:
    """Plot a correlation matrix as a heatmap, ordered by hierarchical clustering.

    Parameters
    ----------
    problems : mapping
        From each problem's name to its features, or to a list of them as `of_function` returns.
    of : {"features", "problems"}
        What is correlated.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    if of not in ("features", "problems"):
        raise ValueError(f"of is {of!r}, but must be 'features' or 'problems'")
    row_names, names, table = standardize_features(problems)
    if of == "problems":
        names = list(dict.fromkeys(row_names))
        table = np.column_stack([table[np.equal(row_names, name)].mean(axis=0) for name in names])
        if len(names) < 2:
            raise ValueError("a correlation of problems requires at least two problems, got 1")
    Z = center_and_scale(table)[0]
    Z /= np.maximum(np.linalg.norm(Z, axis=0), 1e-300)
    order, axes = leaves_list(linkage(Z.T, "average")), prepare_axes(ax, size=(9, 8))
    image = axes.imshow(Z[:, order].T @ Z[:, order], cmap="RdBu_r", vmin=-1, vmax=1)
    axes.figure.colorbar(image, ax=axes, label="correlation", shrink=0.7)
    ticks = range(0, len(names), 1 + len(names) // MAX_TICK_LABELS)
    labels, font_size = [names[order[index]] for index in ticks], min(9, 330 / len(ticks))
    axes.set_xticks(ticks, labels, rotation=90, fontsize=font_size, parse_math=False)
    axes.set_yticks(ticks, labels, fontsize=font_size, parse_math=False)
    return axes.figure


def pca_map(problems: FeaturesByProblem, *, highlight: str | None = None, ax: Axes | None = None) -> Figure:
    """Plot problems on the first two principal components of their standardized features.

    Up to 60 problems have a colour of their own and a legend entry. A label is omitted where it cannot
    avoid the other labels.

    Parameters
    ----------
    problems : mapping
        As in `correlation`.
    highlight : str, optional
        The name of a problem to emphasize. The others are faded.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    row_names, _, table = standardize_features(problems)
    names = list(dict.fromkeys(row_names))
    if highlight not in (None, *names):
        raise ValueError(f"highlight is {highlight!r}, which is not a key of problems")
    axes = prepare_axes(ax)
    from hybridopt.features.plot_labels import PointLabels  # imports matplotlib

    U, singular_values, _ = np.linalg.svd(table, full_matrices=False)
    scores = U[:, :2] * singular_values[:2]
    variance_ratios = singular_values**2 / (singular_values @ singular_values)
    palette = _create_palette()
    handles, anchors = [], {}
    for index, name in enumerate(names):
        points, is_faded = scores[np.equal(row_names, name)], highlight not in (None, name)
        color, marker = palette[index % len(palette)], MARKERS[index % len(MARKERS)]
        size, alpha = (90 if name == highlight else 28), (0.15 if is_faded else 1)
        handles.append(axes.scatter(*points.T, s=size, color=color, marker=marker, alpha=alpha, linewidth=0))
        if not is_faded:  # the point nearest to the centroid, since the centroid may be among other problems
            anchors[name] = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    axes.add_artist(PointLabels(axes, anchors, scores))
    if len(names) <= MAX_LEGEND_ENTRIES:
        column_count = math.ceil(len(names) / MAX_LEGEND_ROWS)
        layout = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handletextpad": 0, "columnspacing": 0.3}
        legend = axes.legend(handles, names, ncols=column_count, fontsize=8, frameon=False, **layout)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.margins(0.12)
    axes.set_xlabel(f"PC 1 ({variance_ratios[0]:.0%} of the variance)")
    axes.set_ylabel(f"PC 2 ({variance_ratios[1]:.0%})")
    return axes.figure


def standardize_features(problems: FeaturesByProblem) -> tuple[list[str], list[str], FloatArray]:
    """Return each row's problem name, the names of the finite, non-constant features, and their z-scores."""
    rows = [
        (str(name), row)
        for name, features in problems.items()
        for row in ([features] if isinstance(features, Mapping) else features)
    ]
    names = [name for _, row in rows[:1] for name in row if ".costs_" not in name]
    table = np.array([[row.get(name, np.nan) for name in names] for _, row in rows], ndmin=2)
    table[:, ~np.isfinite(table).all(axis=0)] = 0
    is_varying = np.ptp(table, axis=0) > 1e-9 * np.abs(table).max(axis=0)
    if len(rows) < 3 or is_varying.sum() < 2:
        raise ValueError(
            "a comparison requires at least three samples and two non-constant features, "
            f"got {len(rows)} and {is_varying.sum()}"
        )
    Z = center_and_scale(table[:, is_varying])[0]
    return [name for name, _ in rows], np.array(names)[is_varying].tolist(), Z / Z.std(axis=0)


def _create_palette() -> FloatArray:
    """Return MAX_LEGEND_ENTRIES distinct colours, ordered so that consecutive ones differ in hue."""
    dark, light = get_colors("tab20", 20).reshape(10, 2, 4).swapaxes(0, 1)
    muted = get_colors("tab20b", 20).reshape(5, 4, 4).swapaxes(0, 1).reshape(20, 4)
    return np.vstack([dark, muted, light, get_colors("hsv", 21)[:-1]])


def _create_sample(X: ArrayLike, y: ArrayLike, set_name: str, **options: Any) -> Sample:
    sample = make_sample(*check_objective(X, y), **options)
    check_limits(sample, [set_name])
    return sample


@np.errstate(all="ignore")
def _build_chain(
    X: ArrayLike, y: ArrayLike, blocks: ArrayLike, bounds: BoxLike | None, approach: str
) -> MarkovChain:
    sample = _create_sample(X, y, "gcm", bounds=bounds, blocks=blocks, controls={"gcm.approaches": approach})
    if sample.dimension != 2 or (sample.lower == sample.upper).any():
        raise ValueError("a grid plot requires exactly two variables, each with low < high")
    if (cell_count := sample.blocks.prod()) > MAX_CELLS:
        raise ValueError(f"blocks gives {cell_count:,} cells, over the limit of {MAX_CELLS:,} for a plot")
    return MarkovChain.from_sample(sample, approach)


def _compute_cell_edges(chain: MarkovChain) -> list[FloatArray]:
    grid = chain.grid
    return [grid.lower[axis] + grid.widths[axis] * np.arange(grid.blocks[axis] + 1) for axis in range(2)]


def _reshape_to_grid(chain: MarkovChain, cell_values: FloatArray) -> FloatArray:
    return cell_values.reshape(*chain.grid.blocks[::-1], *cell_values.shape[1:])
