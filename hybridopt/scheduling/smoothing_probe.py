"""The probe of a run that starts from the bounds alone: a smoothing search precedes the descent."""

import math

import numpy as np

from hybridopt._utils.typing import IntArray
from hybridopt.core.requests import EvaluationRequest, Requests
from hybridopt.core.transforms import create_log_transform
from hybridopt.portfolio.async_step import AsyncCoordinateSearch
from hybridopt.portfolio.context import Search, SolverRun, run_solver
from hybridopt.portfolio.local import continue_local_search, smoothing_search
from hybridopt.portfolio.local.async_smoothing_search import AsyncSmoothingSearch, create_stencil
from hybridopt.portfolio.local.model_sample import ModelSample
from hybridopt.portfolio.local.smoothing_search import SmoothingSearch, supports_smoothing
from hybridopt.portfolio.search_state import SearchState
from hybridopt.portfolio.tr import is_trust_region_applicable, select_search_type
from hybridopt.scheduling.budget_policy import allows_block_search, compute_probe_limit
from hybridopt.scheduling.noise_detection import detect_noise
from hybridopt.scheduling.probe import STAGNANT_ROUND_LIMIT, Probe
from hybridopt.scheduling.separability import measure_interaction

START_RADIUS = 0.06  # in the unit cube, around a start that the user supplied
SMOOTHING_CHOICE = "tr", "the probe's trust-region search and descent; no design was needed"


def is_smoothing_applicable(state: SearchState) -> bool:
    """A start that the user supplied is followed downhill, unless integers keep a descent from that."""
    if state.options.is_local or not compute_probe_limit(state):
        return False
    if state.space.is_discrete.any():  # the lattice search evaluates one point at a time
        return (
            supports_smoothing(state.problem)
            and state.counters.worker_count == 1
            and not state.region.is_open
        )
    return is_trust_region_applicable(state) and not state.archive.count


class SmoothingProbe(Probe):
    """With several workers, the tests for noise and separability share their batches with the search."""

    descent_choice = SMOOTHING_CHOICE
    _stencil_indices: IntArray | None = None  # of the center and its stencil, if they were the first batch
    _has_start = False

    def _find_start(self) -> Search[None]:
        context, self._has_start = self._context, self._state.ranking.best_index is not None
        self._stencil_indices = None
        if (
            context.counters.worker_count > 1
            and context.region is self._state.region
            and create_log_transform(context.region.zero_position).is_identity
        ):
            self.features["probe.low_start"], center = 0.0, self._sample_center()
            stencil = create_stencil(center[0], smoothing_search.CONSTANTS.initial_radius, context.rng)
            if (yield np.concatenate([center, stencil]))[0] < math.inf:
                self._stencil_indices = context.rows
        yield from super()._find_start()

    def _run_local_search(self, first_index: int, limit: int) -> Requests[None]:
        self.choice = self.descent_choice
        if self._context.counters.worker_count == 1:
            return self._run_serially(first_index, limit)
        return self._run_concurrently(first_index, limit)

    def _run_serially(self, first_index: int, limit: int) -> Requests[None]:
        state, context = self._state, self._context
        search = yield from self._start_search(first_index)
        indices = search.sample.indices
        yield from self._detect_noise(
            context.best, indices[-1] if context.best == first_index else first_index
        )
        if state.is_noisy:
            return (yield from self._descend_to_noise_level(limit))
        self.features["probe.rough"] = float(state.noise_level > 0)
        test_start = state.archive.count
        is_separable = yield from run_solver(
            context, self._test_structure(first_index, indices[: context.d + 1])
        )
        if self.groups:
            return
        if not is_separable:
            search.sample.add_evaluations(np.arange(test_start, state.archive.count))
        elif (yield from self._run_line_searches(first_index, limit)):
            return
        else:
            search = yield from self._start_search(context.best)
        yield from self._run_pausable(self._run_searches(search), limit - context.evaluation_count)

    def _test_structure(self, first_index: int, indices: list[int]) -> Search[bool]:
        """Return whether f is separable. The test for groups reuses the first steps along the axes."""
        if allows_block_search(self._state) and not self._state.archive.failure_count:
            return self._record_interaction((yield from self._find_groups(indices)))
        return (yield from self._test_separability(first_index))

    def _run_concurrently(self, first_index: int, limit: int) -> Requests[None]:
        state, context, indices = self._state, self._context, self._stencil_indices
        sample = self._create_sample(first_index if indices is None else int(indices[0]))
        search = AsyncSmoothingSearch(context, sample, smoothing_search.CONSTANTS.initial_radius)
        if indices is None:
            yield from run_solver(context, search.initialize())
            indices = np.append(first_index, context.rows)
        else:
            search.add_stencil(indices[1:])
        sample.add_evaluations(np.setdiff1d(np.arange(state.archive.count), sample.indices))  # the design
        reference_index = sample.indices[-1 if sample.indices[0] == first_index else 0]
        # The test for noise later finds its first point in the archive.
        noise_request = next(detect_noise(state, first_index, reference_index, may_be_jitter=True))
        assert isinstance(noise_request, EvaluationRequest)
        search.enqueue_point(noise_point := noise_request.points[0])
        solver_run = SolverRun[object](context, self._run_searches(search))
        while (
            noise_point in search.pending and not solver_run.is_finished and context.evaluation_count < limit
        ):
            yield from solver_run.advance(1)
        yield from self._detect_noise(first_index, reference_index)
        if state.is_noisy:
            return (yield from self._descend_to_noise_level(limit))
        self.features["probe.rough"] = float(state.noise_level > 0)
        center_value, *axis_values, _, diagonal_value = context.values(indices)
        crossed_values = np.array([diagonal_value] + [center_value] * (context.d - 1))
        if self._record_interaction(
            measure_interaction(np.array(axis_values), crossed_values, state.noise_level)
        ):
            if (yield from self._run_line_searches(first_index, limit)):
                return
            solver_run = SolverRun(context, self._run_searches((yield from self._start_search(context.best))))
        if not solver_run.is_finished:
            yield from self._advance_pausable(solver_run, limit - context.evaluation_count)

    def _create_sample(self, index: int) -> ModelSample:
        """It starts on the transform whose center was better."""
        return ModelSample(self._context, index, is_logarithmic=bool(self.features.get("probe.low_start")))

    def _start_search(self, index: int) -> Requests[SmoothingSearch]:
        context, radius = (
            self._context,
            START_RADIUS if self._has_start else smoothing_search.CONSTANTS.initial_radius,
        )
        search = select_search_type(context)(context, self._create_sample(index), radius)
        yield from run_solver(context, search.initialize())
        return search

    def _create_line_searches(self) -> Search[None]:
        if self._context.counters.worker_count == 1:
            return super()._create_line_searches()
        return AsyncCoordinateSearch(self._context, self._context.best).run(STAGNANT_ROUND_LIMIT)

    def _run_searches(self, search: SmoothingSearch) -> Search[None]:
        yield from search.run()
        self.features |= {f"smoothing.{name}": value for name, value in search.compute_features().items()}
        descent = search.create_descent()
        yield from continue_local_search(descent)
        self._add_descent_features(descent)
