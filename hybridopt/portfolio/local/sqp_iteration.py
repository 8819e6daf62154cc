"""One iteration of sequential quadratic programming: a finite-difference Jacobian, and several steps on it.

The further steps update the Jacobian by Broyden's method, at one evaluation each.
Integer variables move by the steps of a mixed-integer quadratic program (Exler and Schittkowski 2007).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.numerics.lagrangian_update import apply_broyden_update, update_lagrangian_hessian
from hybridopt.numerics.merit_function import MeritFunction
from hybridopt.numerics.quadratic_program import QuadraticProgram, QuadraticSolution, minimize_violation
from hybridopt.numerics.tolerances import compute_value_scale, compute_value_tolerance
from hybridopt.portfolio.context import MAX_INITIAL_LOCAL_STEP, MAX_LOCAL_STEP, Search, SolverContext
from hybridopt.portfolio.local.scaled_sampler import Iterate, ScaledSampler


@dataclass(frozen=True)
class SqpIterationConstants:
    """Empirical values. Lengths are in the unit cube."""

    # Tolerances
    relative_tolerance: float = 1e-12  # of the merit, unless the search holds the best point
    point_resolution: float = 1e-15  # a reduction that a step of this length explains is negligible
    restoration_tolerance: float = 1e-10  # relative to the violation
    settled_step: float = 3e-4  # a shorter iteration is near the end of the search
    # Steps
    max_correction_count: int = 3  # second-order corrections, and steps that restore feasibility
    max_backtrack_count: int = 8
    max_filtering_backtrack_count: int = 2
    min_backtrack_factor: float = 0.05
    failure_backtrack_factor: float = 0.4
    backtrack_regularization: float = 0.1
    integer_step_curvature_factor: float = 1e-4
    broyden_radius_factor: float = 4.0  # of the previous step's length
    min_broyden_efficiency: float = 0.3  # reduction per evaluation, relative to that of a full iteration
    min_broyden_agreement: float = 0.2  # of the actual to the predicted reduction


CONSTANTS = SqpIterationConstants()


class SqpIteration:
    """The iterate, the models and the merit function. `SqpSearch` decides which iterations run."""

    def __init__(self, context: SolverContext, index: int) -> None:
        space, constraint_count, d = context.space, context.archive.constraint_count, context.d
        self.context = context
        self.sampler = ScaledSampler(context)
        self.current = self.sampler.get_iterate(index)
        self.J = np.zeros((self.sampler.scales.size, d))  # the Jacobian of F at `_jacobian_iterate`
        self.B = np.eye(d) / 2  # the Hessian of the Lagrangian
        self.merit = MeritFunction(constraint_count, use_plain_penalty=bool(space.is_discrete.any()))
        self.is_movable = ~space.is_categorical
        self.max_step = np.full(d, MAX_LOCAL_STEP if context.options.is_local else 1.0)  # along each axis
        self.initial_hessian: FloatArray | None = None  # in the units of f and the unit cube
        self.stop_condition: Callable[[], bool] | None = None  # called after each iteration
        self._is_first_local_step = context.options.is_local and index == 0
        self._has_backtracked = False  # in the last step
        self._has_failed_point = False  # on the last line
        self._reduced_gradient_norm = 0.0
        self._jacobian_iterate: Iterate | None = None
        self._vertex_step: FloatArray | float = math.inf  # the last Broyden step, if it leads to a vertex

    @property
    def _has_best_point(self) -> bool:
        return self.context.best in (self.current.archive_index, self.context.search_best_index)

    def _compute_tolerance(self) -> float:
        """Return the reduction of the merit that does not justify another Jacobian."""
        if self.merit.is_restoring:
            return CONSTANTS.restoration_tolerance * self._compute_merit(self.current)
        f = self.current.F[0]  # its scale is its change across the unit cube, by the first gradient
        tolerance = compute_value_tolerance(f, self.context.options.tolerance)
        if not self._has_best_point:
            tolerance = max(tolerance, CONSTANTS.relative_tolerance * compute_value_scale(f, 1.0))
        return tolerance + CONSTANTS.point_resolution * np.abs(self.J[0]).sum() + 1e-30

    def _compute_merit(self, iterate: Iterate) -> float:
        return self.merit.compute_value(iterate.F)

    def _update_jacobian(self, axes: BoolArray) -> Search[None]:
        """Recompute these columns of J, and update B from their change."""
        sampler, previous = self.sampler, self._jacobian_iterate
        curvatures = None if previous is None else self.B.diagonal()
        J = yield from sampler.complete_jacobian(self.current, np.where(axes, np.nan, self.J), curvatures)
        if previous is None:
            J = sampler.set_scales(self.current.F, J)
            self.current = sampler.get_iterate(self.current.archive_index)
            if self.initial_hessian is not None:
                self.B = self.initial_hessian / sampler.scales[0]
        elif not self.merit.is_restoring:
            coefficients, s = np.append(1.0, self.merit.multipliers), self.current.u - previous.u
            self.B = update_lagrangian_hessian(
                self.B, s, (self.J, J), previous.F - self.current.F, coefficients, self._has_backtracked
            )
        self.J, self._jacobian_iterate = J, self.current
        yield from sampler.update_tolerances(self.current, J)

    def _solve_subproblem(
        self, program: QuadraticProgram, c: FloatArray, max_step: FloatArray
    ) -> QuadraticSolution | None:
        u, spacing = self.current.u, self.sampler.compute_integer_spacing(self.current)
        lower, upper = np.maximum(spacing / 2 - u, -max_step), np.minimum(1 - spacing / 2 - u, max_step)
        lower, upper = np.minimum(lower, 0.0) * self.is_movable, np.maximum(upper, 0.0) * self.is_movable
        if spacing.any():
            lower = np.where(spacing > 0, np.ceil(lower / spacing - 1e-6) * spacing, lower)
            upper = np.where(spacing > 0, np.floor(upper / spacing + 1e-6) * spacing, upper)
        if self.merit.is_restoring:
            return QuadraticSolution(
                minimize_violation(c, program.A, lower, upper), self.merit.multipliers, 1
            )
        solution = program.solve(c, lower, upper, spacing)
        if solution and solution.multipliers.any() and np.abs(solution.p).max() < 1e-6:
            # Tighten the active constraints by a rounding margin, unless that is infeasible (an equality).
            margin = np.minimum(
                1e-14, 0.1 * self.context.ranking.constraint_tolerances / self.sampler.scales[1:]
            )
            return program.solve(c + margin * (solution.multipliers > 0), lower, upper, spacing) or solution
        return solution

    def _take_steps(self) -> Search[float]:
        """Take steps on the current Jacobian. Return the predicted reduction of the first."""
        start, J, is_discrete = self.current, self.J, self.context.space.is_discrete
        program, self._vertex_step = QuadraticProgram(self.B, J[0], J[1:]), math.inf
        while True:
            self.merit.is_restoring = False
            if not (solution := self._solve_subproblem(program, start.F[1:], self.max_step)):
                self.merit.is_restoring = True
                solution = self._solve_subproblem(program, start.F[1:], np.ones(J.shape[1]))
                assert solution
            self._reduced_gradient_norm = float(np.abs(self.B @ solution.p).max())
            p = self._shorten_first_step(solution.p)
            self.merit.update_weights(
                solution.multipliers, bool(solution.free_dimension and not self.sampler.stencil)
            )
            predicted_reduction = self._compute_merit(start) - self.merit.compute_value(start.F + J @ p)
            is_infeasible = (start.F[1:] * self.sampler.scales[1:] > 0).any() and not self.merit.is_restoring
            if not predicted_reduction > (0.0 if is_infeasible else self._compute_tolerance()):
                return predicted_reduction
            changes_integer = is_discrete & (
                np.abs(p) > self.sampler.compute_integer_spacing(self.current) / 2
            )
            changes_integer &= not self.merit.is_restoring
            trial = yield from self._search_line(program, p, may_backtrack=not changes_integer.any())
            if self._compute_merit(trial) < self._compute_merit(start):
                break
            if not changes_integer.any() or (self.max_step[is_discrete] <= 0).all():
                return predicted_reduction
            self.max_step = np.where(changes_integer, np.minimum(self.max_step, np.abs(p)) / 2, self.max_step)
        self.current = trial
        self.max_step = np.where(changes_integer, np.minimum(2 * self.max_step, 1.0), self.max_step)
        yield from self._take_broyden_steps(start)
        # A search that runs to its stop condition needs no feasible point on the way.
        is_short = np.abs(self.current.u - start.u).max() < CONSTANTS.settled_step
        if self.merit.multiplier_lower_bounds.any() and (is_short or not self.stop_condition):
            yield from self._restore_feasibility()
        return predicted_reduction

    def _shorten_first_step(self, p: FloatArray) -> FloatArray:
        """A local run knows no curvature yet, and must stay in the basin of x0 unless that is infeasible."""
        if not self._is_first_local_step or self.merit.is_restoring:
            return p
        self._is_first_local_step = False
        program = QuadraticProgram(np.eye(p.size) / MAX_INITIAL_LOCAL_STEP, self.J[0], self.J[1:])
        solution = self._solve_subproblem(program, self.current.F[1:], self.max_step)
        return solution.p if solution and np.abs(solution.p).max() < 2 * MAX_INITIAL_LOCAL_STEP else p

    def _take_integer_step(self) -> Search[bool]:
        """Step on a nearly linear model, as B holds only for short steps. Return if an integer moved."""
        start, B, is_discrete = self.current, self.B, self.context.space.is_discrete
        self.B, self.max_step = B * CONSTANTS.integer_step_curvature_factor, np.ones(is_discrete.size)
        yield from self._take_steps()
        self.B = B
        return bool((self.current.u != start.u)[is_discrete].any())

    def _search_line(self, program: QuadraticProgram, p: FloatArray, may_backtrack: bool) -> Search[Iterate]:
        """Try the step p, then its second-order corrections (Fletcher 1982), then shorter steps."""
        start, J = self.current, self.J
        start_merit = self._compute_merit(start)
        predicted_reduction = start_merit - self.merit.compute_value(start.F + J @ p)
        (trial,) = yield from self.sampler.evaluate_points((start.u + p)[None])
        best_trial, correction = trial, np.zeros(p.size)
        for _ in range(0 if self.merit.is_restoring else CONSTANTS.max_correction_count):
            if self._compute_merit(trial) < start_merit or trial.F[0] == np.inf:
                break
            error = trial.F - start.F - J @ (trial.u - start.u)
            solution = self._solve_subproblem(program, start.F[1:] + error[1:], self.max_step)
            if not (solution and self.merit.compute_value(start.F + J @ solution.p + error) < start_merit):
                break
            (trial,) = yield from self.sampler.evaluate_points((start.u + solution.p)[None])
            if self._compute_merit(trial) < self._compute_merit(best_trial):
                best_trial, correction = trial, solution.p - p
        t, trial = 1.0, best_trial
        self._has_failed_point = trial.F[0] == np.inf
        count = (
            CONSTANTS.max_filtering_backtrack_count if self.sampler.stencil else CONSTANTS.max_backtrack_count
        )
        for _ in range(may_backtrack * count):
            merit = self._compute_merit(trial)
            if merit < start_merit or t * predicted_reduction < self._compute_tolerance():
                break
            if (excess := merit - start_merit + t * predicted_reduction) < np.inf:
                t *= max(t * predicted_reduction / (2 * excess), CONSTANTS.min_backtrack_factor)
            else:
                t *= CONSTANTS.failure_backtrack_factor
            (trial,) = yield from self.sampler.evaluate_points((start.u + t * p + t * t * correction)[None])
        self._has_backtracked = t < 1
        if self._has_backtracked and not self.merit.is_restoring:
            ridge = CONSTANTS.backtrack_regularization * predicted_reduction / t / (p @ p)
            self.B = self.B + ridge * np.eye(p.size)
        return trial

    def _take_broyden_steps(self, start: Iterate) -> Search[None]:
        """Step on secant updates of J, while that reduces more per evaluation than a new Jacobian."""
        J, B, previous = self.J, self.B, start
        iteration_cost = 1 if self.context.has_gradient else self.context.d + 1
        max_step = np.where(self.context.space.is_discrete, 0.0, self.max_step)
        for step_count in range(2 * iteration_cost - 2):
            current, coefficients = self.current, np.append(1.0, self.merit.multipliers)
            s, change = current.u - previous.u, current.F - previous.F
            if not (updated := apply_broyden_update(J, B, s, change, coefficients, is_exact=not step_count)):
                return
            J, B = updated
            radius = np.minimum(max_step, CONSTANTS.broyden_radius_factor * np.abs(s).max())
            if not (
                solution := self._solve_subproblem(QuadraticProgram(B, J[0], J[1:]), current.F[1:], radius)
            ):
                return
            self._vertex_step = math.inf if solution.free_dimension else solution.p
            merit = self._compute_merit(current)
            predicted_reduction = merit - self.merit.compute_value(current.F + J @ solution.p)
            if not (step_count or self.sampler.is_feasible(current)):
                min_reduction = 0.0
            elif solution.free_dimension:
                total_reduction = self._compute_merit(start) - merit
                min_reduction = CONSTANTS.min_broyden_efficiency * total_reduction / iteration_cost
            else:  # at a vertex the step does not depend on B
                min_reduction = self._compute_tolerance()
            if not predicted_reduction > min_reduction:
                return
            (trial,) = yield from self.sampler.evaluate_points((current.u + solution.p)[None])
            if not self._compute_merit(trial) < merit:
                return
            previous, self.current = current, trial
            if merit - self._compute_merit(trial) < CONSTANTS.min_broyden_agreement * predicted_reduction:
                return

    def _restore_feasibility(self) -> Search[None]:
        """Take minimum-norm steps onto the constraints, which a step on the Lagrangian violates slightly."""
        iterate, A, d = self.current, self.J[1:], self.context.d
        for _ in range(CONSTANTS.max_correction_count):
            if self.sampler.is_feasible(iterate):
                break
            program = QuadraticProgram(np.eye(d), np.zeros(d), A)
            if not (solution := self._solve_subproblem(program, iterate.F[1:], self.max_step)):
                break
            (trial,) = yield from self.sampler.evaluate_points((iterate.u + solution.p)[None])
            s = trial.u - iterate.u
            if not (trial.F[0] < np.inf and trial.F[1:].max() < iterate.F[1:].max() and s.any()):
                break
            iterate, A = trial, A + np.outer(trial.F[1:] - iterate.F[1:] - A @ s, s / (s @ s))
        if self._compute_merit(iterate) <= self._compute_merit(self.current):
            self.current = iterate
