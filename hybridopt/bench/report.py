"""Tables and runtime-distribution plots of an experiment."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.bench.experiment import PRECISIONS, TARGETS_PER_DECADE, BenchmarkRun, find_target_index
from hybridopt.bench.metrics import ErtRow, compute_cost, compute_ert_rows, compute_runtimes, group_runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def list_decades(precision: float) -> list[float]:
    """Return the powers of ten from 1 down to `precision`, which is always the last element."""
    coarser = PRECISIONS[find_target_index(1.0) : find_target_index(precision) : TARGETS_PER_DECADE]
    return [float(f"{p:.0e}") for p in coarser] + [precision]


def format_columns(rows: Sequence[Sequence[object]]) -> str:
    """Format a text table, with the first column left-aligned and the others right-aligned."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell!s:{'>' if i else '<'}{widths[i]}}" for i, cell in enumerate(row)) for row in rows
    )


def format_summary(runs: Sequence[BenchmarkRun], precision: float) -> str:
    """Format each solver's cost, its ratio to the first solver's, the success rates and the CPU time."""
    groups, targets = group_runs(runs, "solver"), list_decades(precision)
    reference_cost = compute_cost(groups[runs[0].solver], targets)
    rows = [["solver", "runs", "cost", "ratio", "targets hit", "solved", "us/eval"]]
    for solver, group in groups.items():
        is_reached, cost = np.isfinite(compute_runtimes(group, targets)), compute_cost(group, targets)
        seconds_per_evaluation = sum(run.seconds for run in group) / sum(run.evaluations for run in group)
        costs = f"{cost:.1f}", f"{cost / reference_cost:.2f}"
        success_rates = f"{is_reached.mean():.0%}", f"{is_reached[:, -1].mean():.0%}"
        rows.append([solver, str(len(group)), *costs, *success_rates, f"{1e6 * seconds_per_evaluation:.0f}"])
    return format_columns(rows)


def format_ert_table(runs: Sequence[BenchmarkRun], precision: float) -> str:
    rows: dict[str, list[str]] = {"problem": list(group_runs(runs, "solver"))}
    for row in compute_ert_rows(runs, precision):
        cell = f"{row.ert:.0f} ({row.relative_ert:.1f})" if row.successes else "-"
        rows.setdefault(f"f{row.function} {row.dimension}-D", []).append(cell)
    return format_columns([[label, *cells] for label, cells in rows.items()])


def write_ert_csv(runs: Sequence[BenchmarkRun], precision: float, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(ErtRow._fields)
        for target in list_decades(precision):
            writer.writerows(compute_ert_rows(runs, target))


def write_runtime_plot(runs: Sequence[BenchmarkRun], precision: float, path: Path, title: str) -> None:
    """Save one panel per dimension, over COCO's targets from 1e2 down to `precision`."""
    targets = PRECISIONS[: find_target_index(precision) + 1].tolist()
    panels = {
        f"{title}, {dimension}-D, targets 100 to {precision:g}": {
            solver: compute_runtimes(group, targets)
            for solver, group in group_runs(dimension_runs, "solver").items()
        }
        for dimension, dimension_runs in sorted(group_runs(runs, "dimension").items())
    }
    plot_runtime_distributions(panels, max(run.budget / run.dimension for run in runs)).savefig(path, dpi=130)


def plot_runtime_distributions(panels: Mapping[str, Mapping[str, FloatArray]], budget: float) -> Figure:
    """Plot the fraction of targets reached, from each solver's runtimes in evaluations per dimension."""
    column_count = 2 if len(panels) == 4 else min(len(panels), 3)
    row_count = math.ceil(len(panels) / column_count)
    size = (4.4 * column_count + 2.2, 3.7 * row_count)
    figure = import_optional("matplotlib.figure", "bench").Figure(figsize=size, layout="constrained")
    solvers = list(dict.fromkeys(solver for panel in panels.values() for solver in panel))
    lines = {}
    for panel_index, (title, panel) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(
            row_count, column_count, panel_index, title=title, xscale="log", ylim=(0, 1)
        )
        for solver, runtimes in panel.items():
            reached = np.sort(runtimes[np.isfinite(runtimes)])
            steps = np.concatenate([[1e-3], reached, [budget]])
            fractions = np.append(np.arange(reached.size + 1), reached.size) / runtimes.size
            peer_index = solvers.index(solver) - 1
            style = {
                "color": f"C{peer_index % 10}",
                "linestyle": "-" if peer_index < 10 else "--",
                "linewidth": 1.2,
            }
            if peer_index < 0:  # the first solver is highlighted
                style = {"color": "black", "linewidth": 2.4, "zorder": 3}
            (lines[solver],) = axes.step(steps, fractions, where="post", **style)
        axes.set(xlim=(0.5, budget), xlabel="evaluations / dimension", ylabel="fraction of targets reached")
        axes.grid(alpha=0.3)
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    return figure
