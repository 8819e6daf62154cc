"""The Two objectives tab. Its analysis follows the fields without a button."""

from matplotlib.figure import Figure
from shiny import Session, render, ui

from hybridopt.features.multiobjective import plot_gradient_field
from hybridopt.gui.biobjective import (
    PRESETS,
    BiobjectiveAnalysis,
    BiobjectiveSettings,
    ObjectivePair,
    analyze_objective_pair,
)
from hybridopt.gui.components import Row, create_heading, create_status, create_table, register_download
from hybridopt.gui.job import Job


def register_biobjective_tab(session: Session) -> None:
    input = session.input

    def get_settings() -> BiobjectiveSettings:
        name = input.pair_name()
        objectives = PRESETS.get(name) or ObjectivePair(
            input.f1(), input.f2(), input.pair_lower(), input.pair_upper()
        )
        return BiobjectiveSettings(name, objectives, input.resolution())

    job = Job(analyze_objective_pair, get_settings)
    job.submit_on_change(lambda: input.tab() == "biobjective")
    register_download(session, "download_interaction", job, _export_features)
    register_download(session, "download_sets", job, _export_efficient_sets)

    @render.ui
    def biobjective_status() -> ui.TagChild:
        if status := create_status(job):
            return status
        analysis = job.get_result()
        global_count = sum(efficient_set.is_nondominated.any() for efficient_set in analysis.efficient_sets)
        set_count = len(analysis.efficient_sets)
        summary = f"Local efficient sets: {set_count}, of which {global_count} with non-dominated points."
        return create_heading(analysis.name, analysis.description, summary, analysis.warnings)

    @render.plot(alt="The gradient field and the local efficient sets, by variables")
    def decision_plot() -> Figure:
        return plot_gradient_field(job.get_result().field)

    @render.plot(alt="The gradient field and the local efficient sets, by objectives")
    def objective_plot() -> Figure:
        return plot_gradient_field(job.get_result().field, space="objective")

    @render.ui
    def interaction_table() -> ui.TagChild:
        return create_table(["Feature of the cell centres", "Value"], job.get_result().features.items())


def _export_features(analysis: BiobjectiveAnalysis) -> tuple[str, list[Row]]:
    return f"interaction {analysis.name}", [{"problem": analysis.description, **analysis.features}]


def _export_efficient_sets(analysis: BiobjectiveAnalysis) -> tuple[str, list[Row]]:
    rows: list[Row] = [
        {
            "problem": analysis.name,
            "set": number,
            "x1": x1,
            "x2": x2,
            "f1": f1,
            "f2": f2,
            "nondominated": int(flag),
        }
        for number, cells in enumerate(analysis.efficient_sets, start=1)
        for (x1, x2), (f1, f2), flag in zip(
            cells.points.tolist(), cells.values.tolist(), cells.is_nondominated, strict=True
        )
    ]
    if rows:  # in the first row only, since a plateau has a row per cell
        rows[0] = {**rows[0], "problem": f"{analysis.name}: {analysis.description}"}
    return f"efficient sets {analysis.name}", rows
