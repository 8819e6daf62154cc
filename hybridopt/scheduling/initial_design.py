"""The initial design: a Latin hypercube, on the transform that a pilot sample shows to be the better one."""

import math

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import Requests
from hybridopt.core.transforms import AsinhTransform, create_log_transform
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.budget_policy import compute_design_size

DESIGN_PHASE = "design"
MIN_SIZE_FOR_PILOT, MIN_PILOT_SIZE = 20, 8
MIN_LOG_ADVANTAGE = 0.6
OTHER_TRANSFORM_PROBABILITY = 0.3  # for the points that are drawn while every evaluation has failed


class InitialDesign:
    """Several concurrent tasks may request its points."""

    def __init__(self, state: SearchState) -> None:
        self._state = state
        self._linear_transform = AsinhTransform(state.region.zero_position)
        self._log_transform = create_log_transform(state.region.zero_position)
        self.log_advantage = np.nan  # the fraction of the pilot's best points that were on the log transform
        self._points: FloatArray | None = None
        self._pilot_results: list[tuple[int, bool]] = []  # index, and whether it was on the log transform
        self._pilot_size = self._requested_count = 0

    @property
    def transform(self) -> AsinhTransform:
        is_logarithmic = self.log_advantage > MIN_LOG_ADVANTAGE
        return self._state.zero_transform or (
            self._log_transform if is_logarithmic else self._linear_transform
        )

    @property
    def other_transform(self) -> AsinhTransform:
        """The one that was not chosen."""
        return self._log_transform if self.transform is self._linear_transform else self._linear_transform

    def request_points(self, max_size: float = math.inf) -> Requests[None]:
        """Request the design up to `max_size` points, and further points until one has not failed."""
        state, d = self._state, self._state.space.dimension
        if self._points is None:
            size = max(compute_design_size(state) - len(state.sample_indices), 0)
            self._points = sample_latin_hypercube(state.rng, size, d)
            if size >= MIN_SIZE_FOR_PILOT and not self.other_transform.is_identity:
                self._pilot_size = 2 * (size // 5)
        points = self._points[: int(min(max_size, len(self._points)))]
        while self._requested_count < len(points):
            yield from self._request_batch(points)
        if len(points) <= self._pilot_size and len(self._pilot_results) >= MIN_PILOT_SIZE:
            self._choose_transform()
        while state.ranking.best_index is None:
            is_other = state.rng.random() < OTHER_TRANSFORM_PROBABILITY
            point = (self.other_transform if is_other else self.transform).invert(state.rng.random((1, d)))
            state.extend_sample((yield state.create_request(point, DESIGN_PHASE)))

    def _request_batch(self, all_points: FloatArray) -> Requests[None]:
        state, start = self._state, self._requested_count
        is_pilot = start < self._pilot_size
        if start == self._pilot_size and self._pilot_results:
            self._choose_transform()
        end = min(self._pilot_size, len(all_points)) if is_pilot else len(all_points)
        self._requested_count = end = end if state.counters.worker_count == 1 else start + 1
        points, is_logarithmic = all_points[start:end], np.arange(start, end) % 2 == 1
        if is_pilot:
            points = np.where(is_logarithmic[:, None], self._log_transform.invert(points), points)
        else:
            points = self.transform.invert(points)
        indices = (yield state.create_request(points, DESIGN_PHASE)).tolist()
        state.extend_sample(indices)
        if is_pilot:
            self._pilot_results += zip(indices, is_logarithmic.tolist(), strict=True)

    def _choose_transform(self) -> None:
        indices, is_logarithmic = np.array(self._pilot_results).T
        elite = np.argsort(self._state.ranking.compute_merit(indices))[: max(3, len(indices) // 6)]
        self.log_advantage = is_logarithmic[elite].mean()
