"""The result of a run."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.optimize import OptimizeResult

from hybridopt.core.convergence_plot import plot_convergence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hybridopt.core.explanation.sample import EvaluatedSample
    from hybridopt.core.explanation.sensitivity import SensitivityAnalysis


class Status(IntEnum):
    """The reason why a run ended."""

    TARGET = 0
    CONVERGED = 1
    BUDGET = 2
    TIME = 3
    CALLBACK = 4
    FLAT = 5
    NO_FINITE_VALUE = 6
    INFEASIBLE = 7
    UNFINISHED = 8
    UNBOUNDED = 9


STATUS_MESSAGES = {
    Status.TARGET: "The target was reached.",
    Status.CONVERGED: "Converged: further searches found nothing better.",
    Status.BUDGET: "The budget was spent.",
    Status.TIME: "The time limit was reached.",
    Status.CALLBACK: "Stopped by the callback.",
    Status.FLAT: "The function is flat: every finite value was the same.",
    Status.NO_FINITE_VALUE: "No finite value was found: every evaluation failed or gave NaN or inf.",
    Status.INFEASIBLE: "No feasible point was found; x is the one that violates the constraints least.",
    Status.UNFINISHED: "The run has not finished.",
    Status.UNBOUNDED: "The function seems to have no minimum: it improves as far as the search goes.",
}


class Result(OptimizeResult):
    """A `scipy.optimize.OptimizeResult` that prints as a short summary. docs/api.md lists its fields."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw every value, coloured by phase, and the best value so far.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_convergence(self.history, ax)

    def compute_importances(self) -> dict[str, float]:
        """Estimate how much each parameter matters within the bounds, from the evaluations so far.

        Returns
        -------
        dict
            The total-effect Sobol indices of a model of `fun`, scaled to a sum of 1, largest first. Unnamed
            parameters are "x0", "x1" and so on.

        Warns
        -----
        UserWarning
            If the evaluations do not support a reliable model.

        Examples
        --------
        >>> from hybridopt import minimize
        >>> result = minimize(lambda p: 3 * p["a"] + p["b"], {"a": (0, 1), "b": (0, 1)}, 200, rng=0)
        >>> {name: round(share, 1) for name, share in result.compute_importances().items()}
        {'a': 0.9, 'b': 0.1}
        """
        return dict(self._analyze_sample().importances)

    def plot_importances(self, ax: Axes | None = None) -> Axes:
        """Draw a bar for each of the 30 largest values of `compute_importances`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from hybridopt.core.explanation.plots import plot_importances

        return plot_importances(self._analyze_sample(), ax)

    def plot_slices(self, names: Sequence[str] | None = None, figure: Figure | None = None) -> Figure:
        """Draw the model's prediction of `fun` along each parameter, with the others fixed at `x`.

        Parameters
        ----------
        names : sequence of str, optional
            The parameters; by default the 12 most important ones that are active at `x`.
        figure : matplotlib.figure.Figure, optional
            An empty figure to draw on; by default a new one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from hybridopt.core.explanation.plots import plot_slices

        return plot_slices(self._analyze_sample(), names, figure)

    def attach_sample(self, sample: EvaluatedSample) -> Self:
        """Store the data of the importances, outside the result's fields."""
        object.__setattr__(self, "_sample", sample)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model is left out, so that a pickle does not depend on scikit-learn's version."""
        return {name: value for name, value in vars(self).items() if name != "_analysis"}

    def _analyze_sample(self) -> SensitivityAnalysis:
        from hybridopt.core.explanation.sensitivity import SensitivityAnalysis

        if "_analysis" not in vars(self):
            object.__setattr__(self, "_analysis", SensitivityAnalysis(self._sample))
        if message := self._analysis.describe_unreliability():
            warnings.warn(message, stacklevel=3)
        return self._analysis

    def __repr__(self) -> str:
        is_array = isinstance(self.x, np.ndarray)
        error_note = f" (an estimate, standard error {self.fun_error:.2g})" if self.noisy else ""
        lines = {
            "message": self.message,
            "verdict": str(self.get("verdict") or "").replace("\n", "\n" + " " * 13),
            "fun": f"{self.fun:.10g}{error_note}",
            "x": np.array2string(self.x, threshold=20, prefix=" " * 13) if is_array else self.x,
            **self._format_details(),
            "maxcv": f"{self.maxcv:.3g}" if "maxcv" in self else "",
            **format_evaluation_counts(self),
            "solver": f"{self.solver}: {self.reason}" if self.solver else self.reason,
            "landscape": self.landscape,
        }
        return format_summary(lines)

    def _format_details(self) -> dict[str, str]:
        """Return the lines that follow x in the summary."""
        return {}


def format_evaluation_counts(result: OptimizeResult) -> dict[str, str]:
    """Return the summary's lines on the evaluations, in total and by phase."""
    history, total = result.history, f"{result.nfev} in {result.seconds:.3g} s"
    if result.nfail:
        total += f", {result.nfail} failed"
    if history.curves:
        total += f", {history.pruned.sum()} pruned, {history.step_counts.sum():,} steps"
    phases = ", ".join(f"{phase} {count}" for phase, count in Counter(history.phase).items())
    return {"nfev": total, "phases": phases}


def format_summary(lines: Mapping[str, object]) -> str:
    """Return a line for each entry that is not empty, with the names aligned."""
    return "\n".join(f"{name:>11}: {text}" for name, text in lines.items() if text)
