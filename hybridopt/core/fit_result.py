"""The result of a least-squares run, and its plot."""

from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt.core.convergence_plot import MAX_MARKER_COUNT
from hybridopt.core.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_ANNOTATED_SIZE = 8  # of the correlation matrix
MAX_LABEL_COUNT = 25


class FitResult(Result):
    """A `Result` with residuals and their statistics. docs/least-squares.md lists its fields."""

    def plot_fit(self, figure: Figure | None = None) -> Figure:
        """Draw the residuals at `x`, and the correlations of the parameters.

        Parameters
        ----------
        figure : matplotlib.figure.Figure, optional
            An empty figure to draw on; by default a new one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        if self.residuals is None:
            raise ValueError("the result has no residuals to plot, since no evaluation has returned any at x")
        figure = figure or import_optional("matplotlib.pyplot", "plot").figure(
            figsize=(10, 4), layout="constrained"
        )
        residual_axes, correlation_axes = figure.subplots(1, 2, width_ratios=[3, 2])
        residual_axes.axhline(0.0, color="grey", linewidth=1)
        residual_axes.plot(
            self.residuals, ".", markersize=4, rasterized=self.residuals.size > MAX_MARKER_COUNT
        )
        residual_axes.set(xlabel="index", ylabel="residual", title="Residuals")
        self._plot_correlations(correlation_axes)
        return figure

    def _plot_correlations(self, ax: Axes) -> None:
        """A parameter without a standard error has grey cells."""
        errors = np.sqrt(self.covariance.diagonal())
        with np.errstate(all="ignore"):
            correlations = self.covariance / errors / errors[:, None]
        ax.set(facecolor="lightgrey", title="Correlations")
        ax.figure.colorbar(ax.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1), ax=ax, shrink=0.8)
        names = (
            list(self.standard_errors)
            if isinstance(self.x, dict)
            else [f"x[{i}]" for i in range(errors.size)]
        )
        positions = range(0, len(names), 1 + len(names) // MAX_LABEL_COUNT)
        labels = [str(names[position]) for position in positions]
        ax.set_xticks(positions, labels, rotation=45, ha="right", parse_math=False)
        ax.set_yticks(positions, labels, parse_math=False)
        if len(names) <= MAX_ANNOTATED_SIZE:
            for row, column in np.argwhere(np.isfinite(correlations)):
                value = correlations[row, column]
                color = "white" if abs(value) > 0.6 else "black"
                ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, fontsize=8)

    def _format_details(self) -> dict[str, str]:
        if isinstance(errors := self.standard_errors, dict):
            return {"errors": str({name: float(f"{error:.3g}") for name, error in errors.items()})}
        return {
            "errors": np.array2string(
                errors, formatter={"float_kind": "{:.3g}".format}, threshold=20, prefix=" " * 13
            )
        }
