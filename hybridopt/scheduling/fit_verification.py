"""The verification of a least-squares minimum, which also measures the Jacobian for its covariance."""

from hybridopt.core.requests import Requests
from hybridopt.portfolio.context import SolverContext, run_solver
from hybridopt.portfolio.local import descend
from hybridopt.portfolio.local.residual_sampler import measure_jacobian
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.plateau_search import is_fit_plateau_search_due, search_beyond_fit_plateau
from hybridopt.scheduling.verification import VERIFY_PHASE, LocalVerification

JACOBIAN_PHASE = "jacobian"


def request_best_jacobian(state: SearchState) -> Requests[None]:
    """Measure the Jacobian at the best point, unless an accurate one holds there."""
    jacobian = state.fit.find_jacobian(state.archive.x[state.best_index, state.space.free_indices])
    if not (jacobian and jacobian.is_final):
        context = SolverContext(state, JACOBIAN_PHASE)
        yield from run_solver(context, measure_jacobian(context, state.best_index))


class FitVerification(LocalVerification):
    """Residuals that vanish to rounding prove a global minimum. Any other point takes the general test."""

    def __init__(self, state: SearchState) -> None:
        super().__init__(state)
        self._measured_index: int | None = None  # the best index after the latest measurement

    @property
    def is_best_verified(self) -> bool:
        return not self._lacks_jacobian() and (self._state.is_exact_fit() or super().is_best_verified)

    @property
    def is_urgent(self) -> bool:
        return self._lacks_jacobian()

    def request_points(self, evaluation_limit: float, stops_on_stall: bool = False) -> Requests[None]:
        state = self._state
        if self._lacks_jacobian():
            if state.best_index not in state.descent_indices:
                context = SolverContext(state, VERIFY_PHASE)
                yield from run_solver(context, descend(context, state.best_index), evaluation_limit)
        elif not (is_fit_plateau_search_due(state) and (yield from search_beyond_fit_plateau(state))):
            yield from super().request_points(evaluation_limit, stops_on_stall)
        yield from request_best_jacobian(state)
        self._measured_index = state.best_index

    def _lacks_jacobian(self) -> bool:
        state = self._state
        jacobian = state.fit.find_jacobian(state.archive.x[state.best_index, state.space.free_indices])
        return not (jacobian and jacobian.is_final) and state.best_index != self._measured_index
