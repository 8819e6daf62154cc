"""The layout of the page."""

import json
from collections.abc import Iterable
from pathlib import Path

from shiny import ui
from shiny.types import NavSetArg

from hybridopt.features.computation import FUNCTION_SETS, SETS
from hybridopt.gui.biobjective import MAX_RESOLUTION, MIN_RESOLUTION, PRESETS
from hybridopt.gui.figures import BATCH_PLOT_TITLES, GRID_PLOT_TITLES
from hybridopt.gui.problems import BBOB_FUNCTION_IDS, MAX_VARIABLES, PEAK_TOPOLOGIES, TEST_FUNCTIONS

STATIC_DIRECTORY = Path(__file__).with_name("static")
FUNCTION_GROUPS: dict[str, Iterable[str]] = {
    "Test functions": TEST_FUNCTIONS,
    "Multiple peaks": PEAK_TOPOLOGIES,
    "BBOB": BBOB_FUNCTION_IDS,
}
FUNCTION_CHOICES = {group: {name: name for name in names} for group, names in FUNCTION_GROUPS.items()}
SOURCE_CHOICES = {"catalog": "Function", "formula": "Formula", "upload": "Sample"}
DESIGN_CHOICES = {"lhs": "Latin hypercube", "uniform": "Uniform"}
DISCONNECTED_MESSAGE = (
    "The server has stopped, or the connection is lost. The page no longer updates. "
    "Start hybridopt gui again if it has ended, then reload the page."
)


def create_page() -> ui.Tag:
    return ui.page_sidebar(
        ui.sidebar(
            _create_problem_fields(),
            _create_batch_fields(),
            _create_sample_fields(),
            _create_biobjective_fields(),
            width=340,
        ),
        ui.head_content(
            ui.tags.link(rel="icon", href="data:,"),
            ui.include_css(STATIC_DIRECTORY / "page.css", method="inline"),
            ui.include_js(STATIC_DIRECTORY / "page.js", method="inline"),
        ),
        ui.div(
            DISCONNECTED_MESSAGE, id="disconnected", class_="alert alert-danger", role="alert", hidden=True
        ),
        ui.navset_underline(
            _create_landscape_tab(),
            _create_solver_tab(),
            _create_batch_tab(),
            _create_biobjective_tab(),
            id="tab",
        ),
        title="hybridopt",
    )


def _create_row(*fields: ui.TagChild) -> ui.Tag:
    return ui.div(*fields, class_="field-row")


def _show_if(input_id: str, values: list[str], *children: ui.TagChild) -> ui.Tag:
    return ui.panel_conditional(f"{json.dumps(values)}.includes(input.{input_id})", *children)


def _create_download_button(button_id: str, label: str = "Download CSV") -> ui.Tag:
    return ui.input_action_button(button_id, label, class_="btn-sm mb-2")


def _create_problem_fields() -> ui.Tag:
    return _show_if(
        "tab",
        ["landscape", "solver"],
        ui.input_radio_buttons("source", None, SOURCE_CHOICES, inline=True),
        _show_if(
            "source",
            ["catalog"],
            ui.input_select("function", "Function", FUNCTION_CHOICES, selected="Himmelblau"),
            _show_if(
                "function",
                [*PEAK_TOPOLOGIES, *BBOB_FUNCTION_IDS],
                ui.input_numeric("instance", "Instance", 1, min=1),
            ),
        ),
        _show_if(
            "source",
            ["formula"],
            ui.input_text_area(
                "formula", "Formula in x1, x2… or the vector x", "sum(x^2) + 10*sin(2*x1)", spellcheck="false"
            ),
            _create_row(
                ui.input_text("lower", "Lower bounds", "-5"), ui.input_text("upper", "Upper bounds", "5")
            ),
        ),
        _show_if(
            "source",
            ["catalog", "formula"],
            ui.input_numeric("variables", "Variables", 2, min=1, max=MAX_VARIABLES),
        ),
        _show_if(
            "source",
            ["upload"],
            ui.input_file("upload", "A text table with a row per point"),
            ui.output_ui("upload_fields"),
        ),
        _show_if("tab", ["solver"], ui.input_numeric("budget", "Solver's budget", 1000, min=1)),
    )


def _create_batch_fields() -> ui.Tag:
    default_functions = list(BBOB_FUNCTION_IDS)[::3]
    return _show_if(
        "tab",
        ["batch"],
        ui.input_selectize(
            "functions", "Functions", FUNCTION_CHOICES, selected=default_functions, multiple=True
        ),
        ui.p(ui.input_action_link("select_bbob", "Select the 24 BBOB functions"), class_="small"),
        _create_row(
            ui.input_text("dimensions", "Variables", "2"), ui.input_text("instances", "Instances", "1-2")
        ),
        ui.input_numeric("replications", "Replications", 2, min=1),
    )


def _create_sample_fields() -> ui.Tag:
    points_field = ui.input_numeric("points", "Points", None)  # type: ignore[arg-type]
    points_field.children[1].attrs["placeholder"] = "50·d"  # type: ignore[union-attr]
    default_sets = [name for name in SETS if name not in FUNCTION_SETS]
    return _show_if(
        "tab",
        ["landscape", "solver", "batch"],
        ui.panel_conditional(
            "input.tab == 'batch' || input.source != 'upload'",
            _create_row(
                points_field,
                ui.input_select("design", "Design", DESIGN_CHOICES),
            ),
        ),
        ui.input_numeric("seed", "Seed", 0, min=0),
        _show_if(
            "tab",
            ["landscape", "batch"],
            ui.input_text("blocks", "Blocks", placeholder="automatic"),
            ui.input_checkbox_group("sets", "Feature sets", SETS, selected=default_sets),
            ui.input_checkbox("normalize", "Scale y to [0, 1] first"),
        ),
    )


def _create_biobjective_fields() -> ui.Tag:
    example = PRESETS["Two spheres"]
    return _show_if(
        "tab",
        ["biobjective"],
        ui.input_select("pair_name", "Problem", [*PRESETS, "Formulas"]),
        _show_if(
            "pair_name",
            ["Formulas"],
            ui.input_text_area("f1", "f1, in x1 and x2", example.first_formula, spellcheck="false"),
            ui.input_text_area("f2", "f2, in x1 and x2", example.second_formula, spellcheck="false"),
            _create_row(
                ui.input_text("pair_lower", "Lower bounds", example.lower),
                ui.input_text("pair_upper", "Upper bounds", example.upper),
            ),
        ),
        ui.input_numeric("resolution", "Cells per variable", 200, min=MIN_RESOLUTION, max=MAX_RESOLUTION),
        ui.p(
            "Both objectives are minimized. The height of a cell measures its descent path to a local "
            "efficient set, where no nearby point is better in one objective and as good in the other.",
            class_="text-muted small",
        ),
    )


def _create_result_columns(table_column: ui.TagChild, plot_column: ui.TagChild) -> ui.Tag:
    return ui.div(ui.div(table_column), ui.div(plot_column), class_="results result-columns")


def _create_landscape_tab() -> NavSetArg:
    plot_fields = _create_row(
        ui.input_select("landscape_plot_title", "Plot", ["Function"]),
        _show_if(
            "landscape_plot_title",
            list(GRID_PLOT_TITLES),
            ui.input_select("approach", "Value of a cell", ["min", "mean", "near"]),
        ),
    )
    return ui.nav_panel(
        "Landscape",
        ui.output_ui("landscape_status", class_="tab-heading"),
        _create_result_columns(
            [_create_download_button("download_features"), ui.output_ui("feature_table")],
            [plot_fields, ui.output_plot("landscape_plot", height="var(--plot-height)")],
        ),
        value="landscape",
    )


def _create_solver_tab() -> NavSetArg:
    return ui.nav_panel(
        "Solver",
        ui.output_ui("recommendation", class_="tab-heading"),
        ui.div(
            _show_if(
                "source",
                ["catalog", "formula"],
                ui.input_action_button("solve", "Run the solver", class_="btn-primary"),
                ui.output_ui("solver_status", class_="my-3"),
                ui.div(
                    ui.output_ui("solution_point"),
                    _create_download_button("download_solution"),
                    ui.output_plot("convergence_plot", height="360px"),
                    class_="results",
                ),
            ),
            _show_if("source", ["upload"], ui.p("A run of the solver requires a function or a formula.")),
        ),
        value="solver",
    )


def _create_batch_tab() -> NavSetArg:
    return ui.nav_panel(
        "Batch",
        ui.input_action_button("run_batch", "Run the batch", class_="btn-primary mt-3"),
        ui.output_ui("batch_status", class_="my-3"),
        ui.div(
            _create_row(
                ui.input_select("batch_plot_title", "Plot", list(BATCH_PLOT_TITLES)),
                _show_if(
                    "batch_plot_title", ["PCA map"], ui.input_select("highlight", "Highlight", {"": "None"})
                ),
            ),
            ui.output_plot("batch_plot", height="600px"),
            _create_download_button("download_batch"),
            ui.output_ui("batch_table"),
            class_="results",
        ),
        value="batch",
    )


def _create_biobjective_tab() -> NavSetArg:
    return ui.nav_panel(
        "Two objectives",
        ui.output_ui("biobjective_status", class_="tab-heading"),
        ui.div(
            ui.output_plot("decision_plot", height="400px"),
            ui.output_plot("objective_plot", height="400px"),
            ui.div(
                ui.output_ui("interaction_table"),
                _create_download_button("download_interaction", "Download the features"),
                _create_download_button("download_sets", "Download the efficient sets"),
            ),
            class_="results plot-grid",
        ),
        value="biobjective",
    )
