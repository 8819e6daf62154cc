"""Self-contained HTML reports: the exploratory analysis of a study, and an index of several studies."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors import report_plots
from hybridopt.selectors.scenario import Scenario
from hybridopt.selectors.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hybridopt.selectors.simulation import SimulationResult

MAX_PLOTTED_ALGORITHMS = 40
MAX_PAIRED_ALGORITHMS = 4
MAX_LISTED_NAMES = 8

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff }
h2 { margin-top: 2.5rem } img { max-width: 100% } div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
"""


class _Link(NamedTuple):
    text: str
    file_name: str


type _Row = Sequence[str | _Link]


def write_report(study: Study, path: str | PathLike[str]) -> None:
    """Write the exploratory analysis of a study as one HTML page, without scripts or external resources.

    Parameters
    ----------
    study : Study
        The result of `evaluate`.
    path : str or path
        The output file.
    """
    with import_optional("matplotlib", "plot").rc_context({"font.size": 9}):
        _write_page(path, study.scenario.name, _render_study(study))


def write_index(studies: Mapping[str, Study], path: str | PathLike[str]) -> None:
    """Write an HTML page that compares several studies and links to their reports.

    Parameters
    ----------
    studies : mapping of str to Study
        The studies by the file name of their report, which is in the directory of `path`.
    path : str or path
        The output file.
    """
    rows: list[_Row] = [
        (
            "scenario",
            "instances",
            "algorithms",
            "features",
            "metric",
            "single best",
            "selector",
            "virtual best",
            "gap closed",
        )
    ]
    for file_name, study in studies.items():
        summary = study.summary()
        counts = summary["instances"], summary["algorithms"], len(study.scenario.feature_names)
        values = summary["sbs"], summary["selector"], summary["vbs"]
        rows.append(
            (
                _Link(summary["scenario"], file_name),
                *map(str, counts),
                summary["metric"],
                *map(_format_number, values),
                _format_number(summary["gap_closed"], "z.1%"),
            )
        )
    _write_page(path, "Algorithm selection scenarios", [_render_table(rows)])


def is_report(text: str) -> bool:
    """Return whether `text` is the start of a page that this module wrote."""
    return f"<style>{STYLE}</style>" in text.replace("\r\n", "\n")


def _write_page(path: str | PathLike[str], title: str, elements: Iterable[str]) -> None:
    title, body = escape(title), "\n".join(elements)
    Path(path).write_text(
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n",
        encoding="utf-8",
    )


def _render_study(study: Study) -> Iterator[str]:
    scenario = study.scenario
    yield _render_paragraph(
        f"{len(scenario.instances)} instances and {len(scenario.algorithms)} algorithms. "
        f"{'Higher' if scenario.maximize else 'Lower'} {study.metric} is better. "
        "The single best and the virtual best solver are chosen in hindsight and have no feature costs. "
        "MCP is the misclassification penalty: the mean cost of the selected algorithm minus that of the "
        "best one, without feature costs or the factor of 10 in PAR10."
    )
    yield _render_table(study.format_rows(with_penalty=True))
    if study.comparison:
        yield "<h2>Standard learners</h2>"
        yield _render_paragraph("Each runs one algorithm per instance, without presolvers or backups.")
        yield _render_table(study.format_comparison_rows())
    yield from _render_algorithms(study)
    if study.selection:
        yield from _render_selection(study, study.selection)
    if scenario.features is not None:
        yield "<h2>Features</h2>"
        yield _render_table(_format_step_rows(scenario))
        yield _render_paragraph("The statistics of each feature exclude missing and infinite values.")
        yield _render_table(_format_feature_rows(scenario.feature_names, scenario.features))


def _render_algorithms(study: Study) -> Iterator[str]:
    order = np.argsort(study.costs.mean(axis=0), kind="stable")
    plotted = order[:MAX_PLOTTED_ALGORITHMS]
    yield "<h2>Performance distributions</h2>"
    yield _render_image(report_plots.plot_boxes(study, plotted), "A box plot of each algorithm's results")
    yield _render_paragraph("Boxes span the quartiles, whiskers the whole range. A diamond marks the mean.")
    yield _render_image(
        report_plots.plot_distribution_functions(study, plotted),
        "The distribution function of each algorithm",
    )
    yield _render_table(_format_algorithm_rows(study, order))
    if len(order) > 1:
        yield "<h2>Solver against solver</h2>"
        yield _render_image(
            report_plots.plot_win_matrix(study, plotted), "The win rate of each algorithm pair"
        )
        yield _render_paragraph("The best algorithms in pairs. Each point is an instance.")
        yield _render_image(
            report_plots.plot_pairs(study, order[:MAX_PAIRED_ALGORITHMS]),
            "Scatter plots of pairs of algorithms",
        )


def _render_selection(study: Study, selection: SimulationResult) -> Iterator[str]:
    yield "<h2>Selector against single best</h2>"
    note = " Runtimes include the presolvers, features and backups." if study.scenario.is_runtime else ""
    yield _render_paragraph(f"Each point is a held-out instance.{note}")
    yield _render_image(
        report_plots.plot_selector_against_single_best(study, selection),
        "The results of the selector and the single best",
    )
    yield "<h2>Feature importance across folds</h2>"
    yield _render_image(report_plots.plot_importance(selection), "The most important features in each fold")
    yield _render_paragraph("Each point is a fold, and the bar is their mean.")
    yield "<h2>Models by fold</h2>"
    yield _render_table(_format_fold_rows(selection))


def _format_algorithm_rows(study: Study, order: IntArray) -> Iterator[_Row]:
    is_best = study.costs == study.costs.min(axis=1, keepdims=True)
    counts = {"sole best on": (is_best & (is_best.sum(axis=1, keepdims=True) == 1)).sum(axis=0)}
    if selection := study.selection:
        counts["chosen on"] = np.bincount(selection.choices, minlength=len(order))
        if selection.backups.any():
            counts["backup on"] = np.count_nonzero(selection.backups, axis=0)
    penalties = study.misclassification_penalties.mean(axis=0)
    yield "algorithm", "mean", "median", "MCP", "solved", *counts
    for j in order:
        yield (
            study.scenario.algorithms[j],
            *map(_format_number, (study.values[:, j].mean(), np.median(study.values[:, j]), penalties[j])),
            f"{study.solved[:, j].mean():.1%}",
            *(str(count[j]) for count in counts.values()),
        )


def _format_fold_rows(selection: SimulationResult) -> Iterator[_Row]:
    yield "fold", "presolvers (time limit)", "feature steps", "features", "algorithms", "hyperparameters"
    for number, fold in enumerate(selection.folds, 1):
        yield (
            str(number),
            ", ".join(f"{name} ({time_limit:.3g})" for name, time_limit in fold.presolvers.items()) or "none",
            ", ".join(fold.steps) or "none: the single best is selected",
            _format_names(fold.model.features),
            _format_names(fold.model.algorithms),
            ", ".join(f"{name} = {value}" for name, value in fold.model.params.items()) or "default",
        )


def _format_step_rows(scenario: Scenario) -> Iterator[_Row]:
    yield "step", "default", "features", "requires", "mean cost", "maximum cost", "instances by status"
    for i, (name, step) in enumerate(scenario.steps.items()):
        costs = np.empty(0) if scenario.step_costs is None else scenario.step_costs[:, i]
        costs = costs[~np.isnan(costs)]
        statuses = np.unique_counts([] if scenario.step_status is None else scenario.step_status[:, i])
        yield (
            name,
            "yes" if name in scenario.default_steps else "no",
            str(len(step.provides)),
            ", ".join(step.requires),
            *((f"{costs.mean():.4g}", f"{costs.max():.4g}") if costs.size else ("", "")),
            ", ".join(f"{status} {count}" for status, count in zip(*statuses, strict=True)),
        )


def _format_feature_rows(names: Sequence[str], features: FloatArray) -> Iterator[_Row]:
    yield "feature", "missing", "distinct", "minimum", "25%", "median", "75%", "maximum", "mean", "std"
    for name, column in zip(names, features.T, strict=True):
        values = column[np.isfinite(column)]
        statistics: list[float | None] = [None] * 7
        if values.size:
            statistics = [*np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), values.mean(), values.std()]
        counts = column.size - values.size, np.unique(values).size
        yield name, *map(str, counts), *(_format_number(value, ".4g") for value in statistics)


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= MAX_LISTED_NAMES else str(len(names))


def _format_number(value: float | None, spec: str = ".6g") -> str:
    return "" if value is None else format(value, spec)


def _render_image(figure: Figure, description: str) -> str:
    """Embed `figure` as a PNG, whose size does not grow with the number of instances as an SVG's would."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(description)}" width="{100 * figure.get_figwidth():.0f}" src="{source}">'


def _render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _render_table(rows: Iterable[_Row]) -> str:
    """Render a table whose first row is the header."""
    lines = []
    for i, row in enumerate(rows):
        tag = "td" if i else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{_render_cell(cell)}</{tag}>" for cell in row) + "</tr>")
    return "<div><table>\n" + "\n".join(lines) + "\n</table></div>"


def _render_cell(cell: str | _Link) -> str:
    return (
        f'<a href="{quote(cell.file_name)}">{escape(cell.text)}</a>'
        if isinstance(cell, _Link)
        else escape(cell)
    )
