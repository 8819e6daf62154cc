"""HTML fragments and the download handler that the tabs share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from shiny import Session, reactive, ui

from hybridopt.features.writing import format_csv
from hybridopt.gui.job import Job, JobState

type Row = Mapping[str, str | float]


def create_status(job: Job[Any, Any], idle_text: str = "") -> ui.Tag | None:
    """Return the job's error or progress message, or None if its result is available."""
    match job.get_state():
        case JobState.FAILED:
            return ui.div(f"Error: {job.get_error_message()}", class_="alert alert-danger", role="alert")
        case JobState.RUNNING:
            spinner = ui.span(class_="spinner-border spinner-border-sm me-2")
            return ui.div(spinner, "Computing…", class_="job-running", role="status")
        case JobState.IDLE:
            return ui.div(idle_text, class_="job-idle text-muted")
    return None


def create_heading(name: str, description: str, summary: str = "", warnings: Sequence[str] = ()) -> ui.Tag:
    """Return the heading that names the problem of the results below it."""
    return ui.div(
        ui.h2(name, class_="h5 mb-0"),
        ui.div(description, class_="text-muted small mb-2"),
        ui.div(summary, class_="fw-semibold"),
        *(ui.div(warning, class_="text-warning-emphasis small") for warning in warnings),
    )


def create_table(column_names: Sequence[str], rows: Iterable[Iterable[str | float]]) -> ui.Tag:
    """Return a scrollable table, with numbers to six significant digits."""
    tags = ui.tags
    body = [
        tags.tr(*(tags.td(cell if isinstance(cell, str) else f"{cell:.6g}") for cell in row)) for row in rows
    ]
    header = tags.thead(tags.tr(*map(tags.th, column_names)))
    return ui.div(tags.table(header, tags.tbody(*body), class_="table table-sm"), class_="table-scroll")


def register_download[Result](
    session: Session,
    button_id: str,
    job: Job[Any, Result],
    export_result: Callable[[Result], tuple[str, Sequence[Row]]],
) -> None:
    """Make a button download the job's result for the current settings, after the job if it is running.

    `export_result` returns the file's title and rows. The click and the file use the websocket: an HTTP
    request could reach the server before the preceding change of a field, and get the previous result.
    """
    is_requested = reactive.value(False)

    @reactive.effect
    @reactive.event(session.input[button_id])
    def request_download() -> None:
        is_requested.set(True)

    @reactive.effect
    async def send_download() -> None:
        if not is_requested() or job.get_state() in (JobState.IDLE, JobState.RUNNING):
            return
        is_requested.set(False)
        title, rows = export_result(job.get_result())
        file_name = "-".join(re.findall(r"\w+", title.lower()))[:80] + ".csv"
        await session.send_custom_message("download", {"fileName": file_name, "text": format_csv(rows)})
