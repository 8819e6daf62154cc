"""The smoothing search for several workers. It refits its model whenever an evaluation has finished.

The idle workers get the model's minimizers at up to three radii, unless those are near a pending point, and
then random points around the predicted step, which inform the next model where it will be needed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.numerics.sampling import reflect_into_cube
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.local import smoothing_search
from hybridopt.portfolio.local.model_sample import ModelSample
from hybridopt.portfolio.local.smoothing_search import MIN_STEP_FRACTION, Fit, SmoothingSearch
from hybridopt.portfolio.pending_evaluations import PendingEvaluations


@dataclass(frozen=True)
class AsyncSmoothingConstants:
    """Fitted with 8 workers, on generated problems and BBOB instances above 100. Lengths are in steps."""

    max_workers_per_dimension: int = 4
    radius_factors: tuple[float, ...] = (2.0, 0.4)
    workers_per_factor: int = 3
    min_distance: float = 0.3  # of a minimizer from the pending points
    sample_offset: float = 0.6  # of the center of the random points, along the step
    sample_radius: float = 0.55
    nugget_decay: float = 0.73  # it gives the roughness that one worker measures, which the selector reads
    redundancy: float = 0.6  # each further worker per variable adds this to the evaluations of a step


CONSTANTS = AsyncSmoothingConstants()


class Step(NamedTuple):
    length: float
    center_value: float = math.nan
    predicted_height: float | None = None  # None unless it minimizes a model


UNFITTED_STEP = Step(math.inf)


def create_stencil(center: FloatArray, radius: float, rng: np.random.Generator) -> FloatArray:
    """Return a step along each axis, one against their sum, and their sum.

    With the center, all but the last determine an isotropic quadratic. The last tests for separability.
    """
    steps = rng.choice([-radius, radius], center.size)
    steps = np.where(np.abs(center + steps - 0.5) > 0.5, -steps, steps)
    return (center + np.vstack([np.diag(steps), -steps / math.sqrt(center.size), steps])).clip(0.0, 1.0)


class AsyncSmoothingSearch(SmoothingSearch):
    """Call `initialize`, or `add_stencil` for one that is already evaluated, and then `run`."""

    def __init__(self, context: SolverContext, sample: ModelSample, radius: float) -> None:
        super().__init__(context, sample, radius)
        self.pending = PendingEvaluations[Step](context)
        self._failed_lengths: list[float] = []  # of the steps that have failed since the last fit
        self._nugget_decay = CONSTANTS.nugget_decay
        self._new_count = 1  # results since the last fit

    def initialize(self) -> Search[None]:
        context, sample = self._context, self.sample
        stencil = create_stencil(sample.center, self._radius, context.rng)
        yield context.transform.apply(sample.transform.invert(stencil))
        self.add_stencil(context.rows)

    def add_stencil(self, indices: IntArray) -> None:
        self.sample.add_evaluations(indices[:-1])
        if (point := self._minimize_isotropic_model()) is not None:
            self.pending.add_point(self.sample.decode_points(point[None])[0], Step(self._radius))
        self.sample.add_evaluations(indices[-1:])

    def enqueue_point(self, x: FloatArray) -> None:
        """Have x evaluated with the next steps. It is not fitted: a near duplicate would hide the ripples."""
        self.pending.add_point(x, UNFITTED_STEP)

    def _run_iteration(self) -> Search[list[float]]:
        context = self._context
        if not (fit := self._fit_model(self._new_count)):
            return []
        worker_count = min(context.counters.worker_count, CONSTANTS.max_workers_per_dimension * context.d)
        self._evaluations_per_step = 1 + CONSTANTS.redundancy * (worker_count - 1) / context.d
        self._add_points(fit, worker_count)
        self._adapt_region(fit, self._new_count)
        results = yield from self.pending.request_results()
        self._new_count, self._failed_lengths = len(results), []
        for step, _, value in results:
            if value == math.inf:
                self._radius = min(self._radius, max(0.8 * self._radius, 0.6 * step.length))
            elif step.predicted_height is not None:
                self._step_length = step.length
                self._update_radius(value - step.center_value, step.predicted_height)
                self._failed_lengths += [step.length] * self._has_failed_step
        indices = [index for step, index, _ in results if step is not UNFITTED_STEP]
        self.sample.add_evaluations(np.array(indices, dtype=np.int64))
        return [value for _, _, value in results]

    def _add_points(self, fit: Fit, worker_count: int) -> None:
        """Add points until `worker_count` are pending."""
        sample, pending = self.sample, self.pending
        for length in self._failed_lengths:
            self._contract_region(fit, length)
        point, s = self._minimize_model(fit, self._radius)
        if (length := math.sqrt(s.dot(s)) * fit.unit) > MIN_STEP_FRACTION * self._radius:
            if len(pending) < worker_count:
                self._add_minimizer(fit, point, s)
            for factor in CONSTANTS.radius_factors[: worker_count // CONSTANTS.workers_per_factor]:
                if len(pending) < worker_count:
                    self._add_minimizer(fit, *self._minimize_model(fit, factor * length))
            self._radius = min(self._radius, smoothing_search.CONSTANTS.max_radius_ratio * length)
        else:
            length = self._radius = 0.3 * self._radius
        if (count := worker_count - len(pending)) > 0:
            z = self._context.rng.standard_normal((count, s.size))
            z *= CONSTANTS.sample_radius * length / np.sqrt(np.vecdot(z, z))[:, None]
            points = sample.center + (CONSTANTS.sample_offset * fit.unit * s + z).dot(self._basis)
            for x in sample.decode_points(reflect_into_cube(points)):
                pending.add_point(x, Step(length))

    def _add_minimizer(self, fit: Fit, point: FloatArray, s: FloatArray) -> None:
        sample, length = self.sample, math.sqrt(s.dot(s)) * fit.unit
        offsets = (sample.encode_points(self.pending.points) - point).dot(self._inverse_basis)
        if np.vecdot(offsets, offsets).min(initial=math.inf) > (CONSTANTS.min_distance * length) ** 2:
            step = Step(length, sample.center_value, fit.scale * fit.model.predict_height(s))
            self.pending.add_point(sample.decode_points(point[None])[0], step)
