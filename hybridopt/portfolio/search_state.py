"""What the searches of a run share."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.archive import Archive
from hybridopt.core.counters import RunCounters
from hybridopt.core.options import RunOptions
from hybridopt.core.problem import Problem
from hybridopt.core.ranking import PenaltyRanking, Ranking, ScalarRanking
from hybridopt.core.replicates import Estimate, ReplicateTable
from hybridopt.core.requests import EvaluationRequest
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.solution import select_solution
from hybridopt.core.transforms import AsinhTransform
from hybridopt.numerics.conjugate_basis import ConjugateBasis
from hybridopt.portfolio.fit_findings import FitFindings, is_rounding_error
from hybridopt.portfolio.search_ends import SearchEnd

MAX_OPTIMUM_COUNT = 200
SPREAD_SAMPLE_SIZE = 200
ROUNDING_TOLERANCE = 1e-13  # relative to |f|
IMPROVEMENT_TOLERANCE = 1e-9
POSITION_TOLERANCE = 1e-3  # relative to a variable's magnitude, within which two points share a minimum
MIN_RELATIVE_MAGNITUDE = 1e-3  # of a variable near zero, relative to the region's width
HORIZON_PER_DIMENSION = 1000  # evaluations to plan for in a run that stops on convergence


class VerifiedMinimum(NamedTuple):
    """An evaluation that has passed the optimality test, and the derivatives there by the free variables."""

    archive_index: int
    gradient: FloatArray
    jacobian: FloatArray  # of the constraints; checked for the active ones only
    multipliers: FloatArray
    # Of the Lagrangian, in the tangent space of the active constraints and bounds, if strictly convex.
    model: ConjugateBasis | None
    inverse_hessian: FloatArray | None = None  # of f, where the test has measured it without that model


class SearchState:
    """The engine writes `archive`, `ranking`, `replicates` and `counters`.

    The other attributes are the findings of the searches. They change only through the methods of this class,
    which the scheduler calls, directly or through a `SolverContext`.
    """

    def __init__(
        self, problem: Problem, options: RunOptions, region: SearchRegion, rng: np.random.Generator
    ) -> None:
        self.problem, self.space, self.options, self.rng = problem, problem.space, options, rng
        self.archive = Archive(problem.space.variable_count)
        self.ranking: Ranking = (
            PenaltyRanking(self.archive, region) if problem.has_constraints else ScalarRanking(self.archive)
        )
        self.replicates = ReplicateTable(self.archive)
        self.counters = RunCounters(options.budget)

        self.region = region
        self.sample_indices: list[int] = []  # evaluations that fill the region
        self.optimum_indices: list[int] = []  # the best evaluation of each finished search, best first
        self.descent_indices: set[int] = set()  # evaluations at which a local search has started or ended
        self.search_ends: list[SearchEnd] = []
        self.independent_search_count = 0
        self.solver_memory: dict[str, dict[Any, Any]] = {}
        self.fit = FitFindings()
        self._verified_minimum: VerifiedMinimum | None = None
        self.zero_transform: AsinhTransform | None = None  # if the bounds have proved far too wide
        self.is_nonsmooth = False  # whether a minimum was found on a kink
        self.is_noisy = False  # whether f differs between calls at one point
        self.noise_level = 0.0  # the error of f near the best point, from noise, jitter or rounding

    @property
    def horizon(self) -> int:
        """The number of evaluations to plan for."""
        if self.options.stop_on_convergence:
            return min(self.counters.budget, HORIZON_PER_DIMENSION * self.space.dimension)
        return self.counters.budget

    @property
    def best_index(self) -> int:
        """Defined once an evaluation has not failed."""
        index = self.ranking.best_index
        assert index is not None
        return index

    @property
    def verified_minimum(self) -> VerifiedMinimum | None:
        """The latest one, unless the best point is significantly better."""
        minimum = self._verified_minimum
        if minimum is None or self.is_noisy:
            return None
        return None if self.is_significant_improvement(self.best_index, minimum.archive_index) else minimum

    def select_solution(self) -> Estimate:
        return select_solution(self.archive, self.ranking, self.replicates)

    def create_request(self, points: FloatArray, phase: str) -> EvaluationRequest:
        """Return the request for rows of the region's unit cube."""
        return EvaluationRequest(self.region.decode(points), phase)

    def create_repeat_request(self, index: int, repeat_count: int, phase: str) -> EvaluationRequest:
        return EvaluationRequest(self.archive.x[[index] * repeat_count], phase, is_repeat=True)

    def is_significant_improvement(self, index: int, reference_index: int) -> bool:
        """Return whether an evaluation beats another by more than a final polish would."""
        archive = self.archive
        if not self.ranking.is_feasible(reference_index):
            violation, reference_violation = archive.compute_violations(np.array([index, reference_index]))
            return bool(violation.max() < 0.99 * reference_violation.max())
        is_lower = archive.values[index] < archive.values[reference_index]
        return bool(is_lower) and not self.is_same_minimum(index, reference_index, IMPROVEMENT_TOLERANCE)

    def is_same_minimum(self, index: int, reference_index: int, tolerance: float) -> bool:
        """Return whether the reference's merit exceeds that of `index` by a negligible amount only.

        `tolerance` is relative to the distance of the sample's median from the value. Where that is huge, as
        in a wide box, it would equate all minima, so points that lie apart must also agree relative to |f|.
        """
        value, reference_value = self.ranking.compute_merit(np.array([index, reference_index]))
        gap = reference_value - value
        if gap <= max(self.options.tolerance, ROUNDING_TOLERANCE) * abs(value):
            return True
        if not gap <= tolerance * self.compute_value_spread(value):
            return False
        u, reference_u = self.region.encode(self.archive.x[[index, reference_index]])
        magnitudes = self.region.compute_magnitudes(u, MIN_RELATIVE_MAGNITUDE)
        return bool(
            gap <= tolerance * abs(value) or (np.abs(u - reference_u) < POSITION_TOLERANCE * magnitudes).all()
        )

    def is_exact_fit(self) -> bool:
        """Return whether the best point is feasible, and its residuals are zero but for rounding."""
        index = self.best_index
        if not (self.problem.loss and self.ranking.has_feasible_point):
            return False
        x, residuals = self.archive.x[index, self.space.free_indices], self.archive.residuals.get(index)
        if residuals is None or not (jacobian := self.fit.find_jacobian(x)):
            return bool(self.archive.values[index] == 0)
        return is_rounding_error(residuals, jacobian.J, x)

    def compute_value_spread(self, value: float) -> float:
        """Return the distance of the sample's median above this value, or 0 without a sample."""
        sample = np.sort(self.archive.values[self.sample_indices[:SPREAD_SAMPLE_SIZE]])
        sample = sample[sample < np.inf]
        return float(sample[sample.size // 2] - value) if sample.size else 0.0

    def set_region(self, region: SearchRegion, keep_findings: bool) -> None:
        """The solvers' memory refers to the old unit cube, and is cleared."""
        self.region = region
        self.solver_memory.clear()
        self.descent_indices.clear()
        if not keep_findings:
            self.sample_indices.clear()
            self.optimum_indices.clear()

    def extend_sample(self, indices: Iterable[int]) -> None:
        self.sample_indices += map(int, indices)

    def add_optimum(self, index: int) -> None:
        if index not in self.optimum_indices:
            indices = np.array([*self.optimum_indices, index])
            order = np.argsort(self.ranking.compute_merit(indices), kind="stable")
            self.optimum_indices = indices[order][:MAX_OPTIMUM_COUNT].tolist()

    def add_search_end(self, end: SearchEnd) -> None:
        self.search_ends.append(end)

    def retract_minimum(self, index: int) -> None:
        """Record that the searches which ended at this evaluation's value had converged prematurely."""
        value = self.archive.values[index]
        for position, end in enumerate(self.search_ends):
            if abs(self.archive.values[end.archive_index] - value) <= IMPROVEMENT_TOLERANCE * abs(value):
                self.search_ends[position] = end._replace(is_converged=False)

    def create_search_id(self) -> int:
        """Return the identifier of a new search whose start is independent of the best point."""
        self.independent_search_count += 1
        return self.independent_search_count

    def mark_descents(self, *indices: int | None) -> None:
        self.descent_indices.update(index for index in indices if index is not None)

    def set_verified_minimum(self, minimum: VerifiedMinimum) -> None:
        self._verified_minimum = minimum

    def set_zero_transform(self, transform: AsinhTransform) -> None:
        self.zero_transform = transform

    def mark_nonsmooth(self) -> None:
        self.is_nonsmooth = True

    def set_noise_level(self, noise_level: float, is_noisy: bool) -> None:
        self.noise_level, self.is_noisy = noise_level, is_noisy
