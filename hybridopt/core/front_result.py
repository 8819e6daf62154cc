"""The result of a multi-objective run, and its plot."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from hybridopt._utils.optional_imports import import_optional
from hybridopt.core.convergence_plot import MAX_MARKER_COUNT
from hybridopt.core.objective_set import compute_signs, parse_reference_point
from hybridopt.core.result import format_evaluation_counts, format_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

PLOT_MARGIN = 0.25  # around the front, relative to its extent


class FrontResult(OptimizeResult):
    """The non-dominated points of a run. docs/multiobjective.md lists its fields."""

    def compute_hypervolume(self, reference_point: ArrayLike) -> float:
        """Return the volume that the feasible points of the front dominate, up to a reference point.

        Parameters
        ----------
        reference_point : array_like of shape (objectives,)
            The worst value of interest of each objective. Runs are comparable only at the same point.

        Returns
        -------
        float
        """
        import moocore

        reference = parse_reference_point(reference_point)
        values = self.fun[self.history.feasible[self.indices]]
        if not len(values):
            return 0.0
        if reference.size != values.shape[1]:
            raise ValueError(f"reference_point has {reference.size} entries for {values.shape[1]} objectives")
        signs = compute_signs(self.history.maximize)
        return float(moocore.hypervolume(signs * values, ref=signs * reference))

    def to_dataframe(self) -> DataFrame:
        """Return the rows of `history.to_dataframe()` that form the front, in the order of `fun`."""
        return self.history.to_dataframe().iloc[self.indices]

    def plot(self, figure: Figure | None = None, labels: Sequence[str] | None = None) -> Figure:
        """Draw the front and the other evaluations near it, for each pair of objectives.

        Parameters
        ----------
        figure : matplotlib.figure.Figure, optional
            An empty figure to draw on; by default a new one.
        labels : sequence of str, optional
            The name of each objective.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if not len(self.fun):
            raise ValueError(
                "the result has no front to plot, since no evaluation has returned finite values"
            )
        objective_count = self.fun.shape[1]
        labels = [f"fun{i}" for i in range(objective_count)] if labels is None else labels
        if len(labels) != objective_count:
            raise ValueError(f"labels has {len(labels)} entries for {objective_count} objectives")
        size = 2.5 + 2 * (objective_count - 1)
        figure = figure or import_optional("matplotlib.pyplot", "plot").figure(
            figsize=(1.3 * size, size), layout="constrained"
        )
        grid = figure.add_gridspec(objective_count - 1, objective_count - 1)
        for first, second in itertools.combinations(range(objective_count), 2):
            ax = figure.add_subplot(grid[second - 1, first])
            self._plot_pair(ax, [first, second])
            ax.set_xlabel(labels[first], parse_math=False)
            ax.set_ylabel(labels[second], parse_math=False)
        figure.legend(*ax.get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False)
        return figure

    def _plot_pair(self, ax: Axes, columns: list[int]) -> None:
        front, history = self.fun[:, columns], self.history
        is_shown = np.isfinite(history.fun).all(axis=1)
        is_shown &= np.arange(len(history)) % (1 + len(history) // MAX_MARKER_COUNT) == 0
        is_shown[self.indices] = False
        if (margins := PLOT_MARGIN * np.ptp(front, axis=0)).all():
            values = history.fun[:, columns]
            is_shown &= (
                (front.min(axis=0) - margins <= values) & (values <= front.max(axis=0) + margins)
            ).all(1)
        for label, mask, marker, color in (
            ("dominated", is_shown & history.feasible, ".", "silver"),
            ("infeasible", is_shown & ~history.feasible, "x", "rosybrown"),
        ):
            if label == "dominated" or not history.feasible.all():
                ax.plot(*history.fun[mask][:, columns].T, marker, markersize=3, color=color, label=label)
        label = "front" if history.feasible[self.indices].all() else "least violation"
        ax.plot(*front.T, ".", markersize=5, color="tab:blue", label=label)

    def __repr__(self) -> str:
        lines = {"message": self.message, "front": f"{len(self.fun)} point{'s' * (len(self.fun) != 1)}"}
        if len(self.fun):
            for i, (column, deviation) in enumerate(zip(self.fun.T, self.fun_error, strict=True)):
                noise_note = f" (noise of standard deviation about {deviation:.2g})" if deviation else ""
                lines[f"fun{i}"] = f"{column.min():.6g} to {column.max():.6g}{noise_note}"
            reference = ", ".join(f"{value:.6g}" for value in self.reference_point)
            lines["hypervolume"] = f"{self.hypervolume:.6g} up to ({reference})"
            if "maxcv" in self:
                lines["maxcv"] = f"{self.maxcv.max():.3g}"
        return format_summary(lines | format_evaluation_counts(self))
