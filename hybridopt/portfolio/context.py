"""The interface between a solver and the run."""

import math
from collections.abc import Generator, Set
from typing import Any, cast

import numpy as np

from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.evaluation import Derivatives
from hybridopt.core.requests import (
    DerivativeRequest,
    EngineRequest,
    EvaluationRequest,
    RankingRequest,
    Request,
    Requests,
)
from hybridopt.core.search_region import SearchRegion
from hybridopt.core.transforms import AsinhTransform
from hybridopt.portfolio.search_ends import SearchEnd
from hybridopt.portfolio.search_state import SearchState

MAX_SAMPLE_SIZE = 5000
MAX_LOCAL_STEP = 0.125  # in the unit cube of a local run, which makes it the magnitude of x0, or 1
MAX_INITIAL_LOCAL_STEP = 0.01  # before any curvature is known
UNCHARGED_REQUEST_TYPES = DerivativeRequest, RankingRequest, EngineRequest

#: Yields batches of points of the unit cube, shape (n, d), and is sent their n values (inf if failed).
#: An `EvaluationRequest` is a batch in the variables' own coordinates, which may lie outside the region.
#: The other requests come from `SolverContext.request_derivatives` and `request_ranking_update`.
type Search[Returned] = Generator[FloatArray | Request, Any, Returned]


class SolverContext:
    """One search's view of the run. Evaluations are identified by their index in the archive.

    The search's unit cube covers `region`, through `transform`. `space`, `options`, `counters`, `archive` and
    `ranking` are read-only.
    """

    def __init__(
        self,
        state: SearchState,
        name: str,
        transform: AsinhTransform | None = None,
        region: SearchRegion | None = None,
    ) -> None:
        self._state, self.name, self.rng = state, name, state.rng
        self.region = region or state.region
        self.space, self.d, self.options = self.region.space, self.region.space.dimension, state.options
        self.archive, self.ranking, self.counters = state.archive, state.ranking, state.counters
        self.problem = state.problem
        self.has_constraints = state.problem.has_constraints
        self.has_gradient = state.problem.gradient_source is not None
        self.loss, self.fit = state.problem.loss, state.fit
        self.transform = transform or AsinhTransform(self.region.zero_position)
        self.memory = self.get_shared_memory(name)  # kept between the solver's searches
        self.rows: IntArray = np.zeros(0, dtype=np.int64)  # the indices of the latest batch
        self.evaluation_count = 0  # points that this search has requested
        self.search_best_index: int | None = None
        self.search_id: int | None = None  # set if the search's start is independent of the best point

    @property
    def best(self) -> int:
        """The index of the run's best evaluation."""
        return self._state.best_index

    @property
    def lowest(self) -> float:
        """The value of the run's best evaluation."""
        return float(self.ranking.compute_merit(self._state.best_index))

    @property
    def sample(self) -> IntArray:
        """The evaluations that fill the region: the design, and those that the user supplied."""
        return np.array(self._state.sample_indices[-MAX_SAMPLE_SIZE:], dtype=np.int64)

    @property
    def optima(self) -> IntArray:
        """The evaluations at which earlier searches ended, best first."""
        return np.array(self._state.optimum_indices, dtype=np.int64)

    @property
    def descent_indices(self) -> Set[int]:
        """The evaluations at which a local search has started or ended."""
        return self._state.descent_indices

    @property
    def is_noisy(self) -> bool:
        return self._state.is_noisy

    @property
    def noise_level(self) -> float:
        """The error of f near the best point, from noise, jitter or rounding."""
        return self._state.noise_level

    @property
    def is_nonsmooth(self) -> bool:
        return self._state.is_nonsmooth

    def points(self, rows: IntArray | int) -> FloatArray:
        """Return the points of these evaluations in the search's unit cube."""
        return self.transform.apply(self.region.encode(self.archive.x[rows]))

    def values(self, rows: IntArray | int) -> FloatArray:
        """Return the values of these evaluations, with a penalty for violated constraints."""
        return self.ranking.compute_merit(rows)

    def get_known_indices(self, recent_count: int) -> IntArray:
        """Return the latest evaluations, together with the sample and the optima."""
        count = self.archive.count
        return np.unique(
            np.concatenate([self.sample, self.optima, np.arange(max(0, count - recent_count), count)])
        )

    def compute_elite_mean(self) -> FloatArray:
        """Return the mean of the best tenth of the sample."""
        indices = self.sample if self._state.sample_indices else np.array([self.best])
        elite_count = max(self.d + 1, len(indices) // 10)
        return self.points(indices[np.argsort(self.values(indices))][:elite_count]).mean(axis=0)

    def compute_integer_spacing(self, point: FloatArray) -> FloatArray:
        """Return the distance between neighbouring integers along each axis; 0 along a continuous one."""
        if not self.space.is_discrete.any():
            return np.zeros(self.d)
        u = self.transform.invert(point)
        spacing = self.region.compute_integer_spacing(self.region.decode(u[None])[0])
        return spacing / self.transform.compute_slopes(u)

    def is_significant_improvement(self, index: int, reference_index: int) -> bool:
        return self._state.is_significant_improvement(index, reference_index)

    def get_shared_memory(self, name: str) -> dict[Any, Any]:
        return self._state.solver_memory.setdefault(name, {})

    def extend_sample(self, indices: IntArray) -> None:
        self._state.extend_sample(indices)

    def mark_descents(self, *indices: int | None) -> None:
        self._state.mark_descents(*indices)

    def mark_independent(self) -> None:
        """Declare that this search confirms the best point if it ends there."""
        self.search_id = self._state.create_search_id()

    def record_end(self, index: int | None, is_converged: bool, flat_axes: BoolArray | None = None) -> None:
        """Record the end of a search for the result's verdict and, if it has converged, its local minima."""
        if index is not None:
            self._state.add_search_end(SearchEnd(index, is_converged, self.search_id, flat_axes))

    def set_noise_level(self, noise_level: float) -> None:
        self._state.set_noise_level(noise_level, self.is_noisy)

    def mark_nonsmooth(self) -> None:
        self._state.mark_nonsmooth()

    def request_derivatives(self, index: int) -> Search[Derivatives]:
        """Requires `has_gradient`."""
        return (yield DerivativeRequest(index, self.region.compute_slopes(self.archive.x[index])))

    def request_ranking_update(self, request: RankingRequest) -> Search[None]:
        yield request


class SolverRun[Returned]:
    """Translates a search's batches into requests. It can be paused before any batch, and resumed."""

    def __init__(self, context: SolverContext, search: Search[Returned]) -> None:
        self.context, self._search = context, search
        self.is_finished = False
        self.returned: Returned | None = None
        self._next_batch: FloatArray | EvaluationRequest | None = None

    def advance(self, evaluation_limit: float = math.inf) -> Requests[Returned | None]:
        """Run until the search returns, or has requested `evaluation_limit` more points."""
        context, search = self.context, self._search
        end_count, best_index = context.evaluation_count + evaluation_limit, context.search_best_index
        best_value = math.inf if best_index is None else float(context.values(best_index))
        try:
            message = next(search) if self._next_batch is None else self._next_batch
            while True:
                if isinstance(message, UNCHARGED_REQUEST_TYPES):
                    message = search.send((yield message))
                    continue
                if context.evaluation_count >= end_count:
                    self._next_batch = message
                    return None
                if not isinstance(message, EvaluationRequest):
                    points = context.region.decode(context.transform.invert(message))
                    message = EvaluationRequest(points, context.name)
                context.evaluation_count += len(message.points)
                context.rows = yield message
                values = context.values(context.rows)
                if values[position := values.argmin() if len(values) > 1 else 0] < best_value:
                    context.search_best_index, best_value = int(context.rows[position]), values[position]
                message = search.send(values)
        except StopIteration as stop:
            self.is_finished, self.returned = True, stop.value
        return self.returned


def run_solver[Returned](
    context: SolverContext, search: Search[Returned], evaluation_limit: float = math.inf
) -> Requests[Returned | None]:
    """Run a search that is not resumed. Return what it returns, or None if the limit ends it."""
    return SolverRun(context, search).advance(evaluation_limit)


def run_requests[Returned](context: SolverContext, requests: Requests[Returned]) -> Search[Returned]:
    """Make requests part of a search. A search is sent values, and they need the indices of their points."""
    try:
        request = next(requests)
        while True:
            reply = yield request
            request = requests.send(context.rows if isinstance(request, EvaluationRequest) else reply)
    except StopIteration as stop:
        return cast(Returned, stop.value)
