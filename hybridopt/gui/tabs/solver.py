"""The Solver tab."""

from matplotlib.figure import Figure
from shiny import Session, reactive, render, ui

from hybridopt.gui.components import Row, create_heading, create_status, register_download
from hybridopt.gui.explanation import explain_choice
from hybridopt.gui.figures import plot_solution
from hybridopt.gui.job import Job
from hybridopt.gui.solver import Solution, SolverSettings, recommend_solver, solve_problem
from hybridopt.gui.tabs.sidebar import NO_FILE_MESSAGE, Sidebar


def register_solver_tab(session: Session, sidebar: Sidebar) -> None:
    input = session.input

    def get_settings() -> SolverSettings | None:
        sample_settings = sidebar.get_sample_settings()
        return sample_settings and SolverSettings(sample_settings, input.budget())

    recommendation_job, solver_job = Job(recommend_solver, get_settings), Job(solve_problem, get_settings)
    recommendation_job.submit_on_change(lambda: input.tab() == "solver")
    reactive.effect(reactive.event(input.solve)(solver_job.submit))
    register_download(session, "download_solution", solver_job, _export_solution)

    @render.ui
    def recommendation() -> ui.TagChild:
        if status := create_status(recommendation_job, NO_FILE_MESSAGE):
            return status
        sample, explanation = recommendation_job.get_result()
        return create_heading(sample.name, sample.description, f"Recommended for this sample: {explanation}.")

    @render.ui
    def solver_status() -> ui.TagChild:
        if recommendation_job.get_error_message() and solver_job.get_error_message():
            return None  # the heading already shows the error
        if status := create_status(solver_job, "The solver has not run with these settings."):
            return status
        sample, result = solver_job.get_result()
        return ui.TagList(
            ui.div(f"Best value of {sample.name}: {result.fun:.10g}", class_="fw-semibold"),
            ui.div(
                f"{result.message} {result.nfev:,} evaluations after the sample, {result.nfail:,} failed, in "
                f"{result.seconds:.2g} s. First solver: {explain_choice(result.solver, result.reason)}.",
                class_="text-muted small",
            ),
        )

    @render.ui
    def solution_point() -> ui.TagChild:
        sample, result = solver_job.get_result()
        coordinates = zip(sample.variable_names, result.x, strict=True)
        return ui.tags.ul(*(ui.tags.li(f"{name} = {value:.10g}") for name, value in coordinates))

    @render.plot(alt="Every value and the best so far, by evaluation")
    def convergence_plot() -> Figure:
        return plot_solution(solver_job.get_result())


def _export_solution(solution: Solution) -> tuple[str, list[Row]]:
    sample, result = solution
    point = dict(zip(sample.variable_names, result.x.tolist(), strict=True))
    row = {"problem": sample.name, "sample": sample.description, "evaluations": result.nfev, "f": result.fun}
    return f"solution {sample.name}", [row | point]
