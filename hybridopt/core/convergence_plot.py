"""The convergence plot of a history."""

from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt.core.history import History

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKER_COUNT = 20_000


def plot_convergence(history: History, ax: Axes | None) -> Axes:
    ax = ax or import_optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    sign = -1.0 if history.maximize else 1.0
    counts, phases = np.arange(1, len(history) + 1), np.array(history.phase)
    is_finite = np.isfinite(history.fun)
    is_valid = is_finite & history.feasible
    best_values = sign * np.fmin.accumulate(np.where(is_valid, sign * history.fun, np.nan))
    values, label = history.fun, "value"
    if is_valid.any() and np.isfinite(final_value := best_values[-1]):
        with np.errstate(all="ignore"):
            gaps = sign * (values[is_valid] - final_value)
            first_gap, gaps = abs(best_values[is_valid][0] - final_value), gaps[gaps > 0]
            # Convergence over many decades is invisible on a linear axis.
            if gaps.size and np.quantile(gaps, 0.2) < 1e-4 * max(first_gap, np.quantile(gaps, 0.8)):
                values, best_values = sign * (values - final_value), sign * (best_values - final_value)
                label = f"distance from the best value, {final_value:.6g}"
                min_gap = max(gaps.min(), 1e-12 * first_gap, 1e-30 * gaps.max())
                ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(min_gap)))
            elif gaps.size and 0 < 100 * values[is_finite].min() < values[is_finite].max():
                ax.set_yscale("log")
    is_shown = counts % (1 + len(counts) // MAX_MARKER_COUNT) == 0
    for phase in dict.fromkeys(history.phase):
        mask = is_shown & is_valid & (phases == phase)
        ax.plot(counts[mask], values[mask], ".", markersize=4, label=phase)
    ax.step(counts, best_values, where="post", color="black", linewidth=1, label="best so far")
    for name, mask, color in (
        ("failed", ~is_finite & ~history.pruned, "firebrick"),
        ("pruned", history.pruned, "silver"),
        ("infeasible", is_finite & ~is_valid, "grey"),
    ):
        if mask.any():  # as ticks along the top
            ticks = counts[mask & is_shown]
            heights = np.full(ticks.size, 0.98)
            ax.plot(ticks, heights, "|", color=color, label=name, transform=ax.get_xaxis_transform())
    ax.set(xlabel="evaluations", ylabel=label)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=2)
    return ax
