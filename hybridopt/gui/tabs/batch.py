"""The Batch tab."""

from matplotlib.figure import Figure
from shiny import Session, reactive, render, ui

from hybridopt.gui.batch import BatchSettings, compute_batch
from hybridopt.gui.components import create_heading, create_status, create_table, register_download
from hybridopt.gui.figures import plot_batch
from hybridopt.gui.job import Job
from hybridopt.gui.problems import BBOB_FUNCTION_IDS
from hybridopt.gui.tabs.sidebar import Sidebar

MAX_TABLE_ROWS, MAX_TABLE_COLUMNS = 100, 12  # on the page; the download is complete


def register_batch_tab(session: Session, sidebar: Sidebar) -> None:
    input = session.input

    def get_settings() -> BatchSettings:
        return BatchSettings(
            tuple(input.functions() or ()),
            input.dimensions(),
            input.instances(),
            input.replications(),
            input.points(),
            input.design(),
            input.seed(),
            sidebar.get_feature_settings(),
        )

    job = Job(compute_batch, get_settings)
    reactive.effect(reactive.event(input.run_batch)(job.submit))
    register_download(session, "download_batch", job, lambda batch: ("batch", batch.rows))

    @reactive.effect
    @reactive.event(input.select_bbob)
    def select_bbob_functions() -> None:
        ui.update_selectize("functions", selected=list(BBOB_FUNCTION_IDS))

    @reactive.effect
    def update_highlight_choices() -> None:
        names = job.get_result().features_by_problem
        ui.update_select("highlight", choices={"": "None"} | {name: name for name in names}, selected="")

    @render.ui
    def batch_status() -> ui.TagChild:
        if status := create_status(job, "The batch has not run with these settings."):
            return status
        batch = job.get_result()
        return create_heading(f"Batch of {len(batch.rows):,} samples", batch.description, "", batch.warnings)

    @render.ui
    def batch_table() -> ui.TagChild:
        rows = job.get_result().rows[:MAX_TABLE_ROWS]
        names = list(rows[0])[:MAX_TABLE_COLUMNS]
        return ui.TagList(
            ui.div(
                f"{len(rows)} rows and {len(names)} columns. The download has all.", class_="text-muted small"
            ),
            create_table(names, ([row.get(name, "") for name in names] for row in rows)),
        )

    @render.plot(alt="The selected plot of the batch")
    def batch_plot() -> Figure:
        return plot_batch(job.get_result(), input.batch_plot_title(), input.highlight())
