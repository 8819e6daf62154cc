"""The server side of the page: one module connects each tab's fields, jobs and outputs."""

from shiny import Inputs, Outputs, Session

from hybridopt.gui.tabs.batch import register_batch_tab
from hybridopt.gui.tabs.biobjective import register_biobjective_tab
from hybridopt.gui.tabs.landscape import register_landscape_tab
from hybridopt.gui.tabs.sidebar import Sidebar
from hybridopt.gui.tabs.solver import register_solver_tab


def start_session(input: Inputs, output: Outputs, session: Session) -> None:
    """Register the effects and outputs of one browser tab."""
    sidebar = Sidebar(session)
    register_landscape_tab(session, sidebar)
    register_solver_tab(session, sidebar)
    register_batch_tab(session, sidebar)
    register_biobjective_tab(session)
