"""The Gauss-Newton search with constraints, which join the model of the residuals.

SQP on the loss continues a promising search that has not converged. It handles kinks, jumps and integers.
"""

import numpy as np

from hybridopt.core.penalty import compute_penalty
from hybridopt.numerics.constrained_secant_model import ConstrainedSecantModel
from hybridopt.numerics.secant_model import SecantModel, Secants
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import gauss_newton
from hybridopt.portfolio.local.constrained_descent import run_single_search
from hybridopt.portfolio.local.gauss_newton import GaussNewtonSearch, Step
from hybridopt.portfolio.local.quasi_newton import TerminationReason

# Set on generated fits.
PENALTY_DECAY = 0.3  # per model
VIOLATION_WINDOW, MAX_VIOLATION_RATIO = 2, 0.5  # over so many Jacobians, a violation must fall to this ratio


class ConstrainedGaussNewtonSearch(GaussNewtonSearch):
    """`f` is an exact penalty function, whose weights change with each model."""

    def __init__(self, context: SolverContext, index: int) -> None:
        super().__init__(context, index)
        self._penalty_weights = np.zeros(context.archive.constraint_count)
        self._violations: list[float] = []  # the largest at each Jacobian
        self._model: ConstrainedSecantModel | None = None

    def run(self) -> Search[None]:
        context, start_count = self.context, self.context.archive.count
        if not context.is_nonsmooth:  # a kink spoils the model
            yield from super().run()
        is_promising = (
            context.is_nonsmooth
            or context.best == self.index
            or context.best >= start_count
            or (self.f < context.lowest and self.basin_index is None)
            or not context.ranking.has_feasible_point
        )
        is_converged = self.termination_reason is TerminationReason.CONVERGED
        if is_promising and (context.space.is_discrete.any() or not is_converged):
            yield from run_single_search(context, self.index)
            context.mark_descents(self.index, context.best, context.search_best_index)
            self.basin_index = None
        self.needs_fallback = False

    def _compute_merit(self, index: int) -> float:
        penalty = compute_penalty(self.context.archive.constraints[index], self._penalty_weights)
        return float(np.fmin(super()._compute_merit(index) + penalty, np.inf))

    def _create_model(self, secants: Secants) -> SecantModel:
        weights = PENALTY_DECAY * self._penalty_weights
        self._model = ConstrainedSecantModel(self._outputs, secants, self._loss, weights)
        return self._model

    def _propose_step(self) -> Step:
        step = super()._propose_step()
        assert self._model
        self._penalty_weights = self._model.penalty_weights
        self.f = self._compute_merit(self.index)
        return step

    def _classify_point(self, step: Step) -> TerminationReason:
        """A minimum of the penalty function can be infeasible."""
        reason = super()._classify_point(step)
        return reason if self.context.ranking.is_feasible(self.index) else TerminationReason.STALLED

    def _is_dominated(self, step: Step) -> bool:
        """Also end a search that does not approach the constraints, as at a kink."""
        context, violations = self.context, self._violations
        is_feasible = context.ranking.is_feasible(self.index)
        violations.append(0.0 if is_feasible else float(context.archive.constraints[self.index].max()))
        earlier, recent = violations[:-VIOLATION_WINDOW], violations[-VIOLATION_WINDOW:]
        if earlier and min(recent) > MAX_VIOLATION_RATIO * earlier[-1]:
            return True
        if context.ranking.has_feasible_point:
            return super()._is_dominated(step)
        return len(violations) > gauss_newton.CONSTANTS.max_trailing_jacobian_count
