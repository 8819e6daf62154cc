"""The Landscape tab. Its analysis follows the fields without a button."""

from matplotlib.figure import Figure
from shiny import Session, reactive, render, req, ui

from hybridopt.gui.analysis import Analysis, AnalysisSettings, analyze_problem
from hybridopt.gui.components import Row, create_heading, create_status, create_table, register_download
from hybridopt.gui.figures import list_landscape_plots
from hybridopt.gui.job import Job
from hybridopt.gui.tabs.sidebar import NO_FILE_MESSAGE, Sidebar


def register_landscape_tab(session: Session, sidebar: Sidebar) -> None:
    input = session.input

    def get_settings() -> AnalysisSettings | None:
        sample_settings = sidebar.get_sample_settings()
        return sample_settings and AnalysisSettings(sample_settings, sidebar.get_feature_settings())

    job = Job(analyze_problem, get_settings)
    job.submit_on_change(lambda: input.tab() == "landscape")
    register_download(session, "download_features", job, _export_features)

    @render.ui
    def landscape_status() -> ui.TagChild:
        if status := create_status(job, NO_FILE_MESSAGE):
            return status
        analysis = job.get_result()
        summary = f"Landscape: {analysis.landscape}."
        return create_heading(analysis.sample.name, analysis.sample.description, summary, analysis.warnings)

    @render.ui
    def feature_table() -> ui.TagChild:
        return create_table(["Feature", "Value"], job.get_result().features.items())

    @reactive.calc
    def get_plot_titles() -> list[str]:
        return list(list_landscape_plots(job.get_result()))

    listed_titles: list[str] = []

    @reactive.effect
    def update_plot_choices() -> None:
        # An update with the same choices would revert a selection that the user makes meanwhile.
        if (titles := get_plot_titles()) != listed_titles:
            listed_titles[:] = titles
            with reactive.isolate():
                selected = input.landscape_plot_title() if input.landscape_plot_title() in titles else None
            ui.update_select("landscape_plot_title", choices=titles, selected=selected)

    @render.plot(alt="The selected plot of the landscape")
    def landscape_plot() -> Figure:
        available = list_landscape_plots(job.get_result(), input.approach())
        req(input.landscape_plot_title() in available)
        return available[input.landscape_plot_title()]()


def _export_features(analysis: Analysis) -> tuple[str, list[Row]]:
    sample = analysis.sample
    return f"features {sample.name}", [
        {"problem": sample.name, "sample": sample.description, **analysis.features}
    ]
