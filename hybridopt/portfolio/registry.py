"""The solvers that a run can use, by name."""

from hybridopt.portfolio import bfgs, cma, de, funnel, gp, mlsl, pycma, rsm, step, tr
from hybridopt.portfolio.base import Solver, SolverSpec

#: Users add a generator function or a `SolverSpec`. Among solvers of equal priority, the earlier runs first.
MEMBERS: dict[str, Solver] = {
    module.SPEC.name: module.SPEC for module in (gp, tr, cma, mlsl, bfgs, rsm, funnel, de, step, pycma)
}


def get_solver_spec(name: str) -> SolverSpec:
    """A phase that searches, such as the probe, counts as the local search that it runs."""
    solver = MEMBERS.get(name, bfgs.SPEC)
    return solver if isinstance(solver, SolverSpec) else SolverSpec(name, solver)
