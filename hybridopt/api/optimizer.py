"""`Optimizer`: the run of `minimize`, with the evaluations left to the caller."""

import threading
import weakref
from collections.abc import Iterator, Mapping
from decimal import Decimal
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hybridopt._utils.typing import FloatArray
from hybridopt._utils.validation import validate_number
from hybridopt.api.prior_evaluations import EvaluatedLike, iterate_points, iterate_rows
from hybridopt.api.run_setup import start_run
from hybridopt.checkpoint.records import AskRecord
from hybridopt.core.constraints import ConstraintsLike
from hybridopt.core.evaluation import Evaluation
from hybridopt.core.learning_curve import LearningCurve, SteppedOutput
from hybridopt.core.loss import LossLike, parse_loss
from hybridopt.core.objective_set import MaximizeLike, parse_objective_set, validate_objective_counts
from hybridopt.core.options import RandomSeed, parse_run_options
from hybridopt.core.output_parser import OutputParser, parse_intermediate_value
from hybridopt.core.parameters import BoundsLike
from hybridopt.core.replicates import CONFIRM_PHASE, GIVEN_PHASE
from hybridopt.core.residual_cache import validate_residual_counts
from hybridopt.core.result import Result
from hybridopt.core.search_space import ROUNDING_TOLERANCE, PointLike, SearchSpace

if TYPE_CHECKING:
    from hybridopt.engine.trial_queue import Trial
    from hybridopt.scheduling.allocators import SelectorLike


class Optimizer:
    """Ask for points, evaluate them anywhere, and tell their values.

    Ask again before telling, tell in any order and from any thread, or tell points that were never asked
    for. One point at a time, it makes the same run as `minimize`.

    Parameters
    ----------
    bounds, budget, x0, target, max_time, rng, solver, constraints, integrality, tol, local, maximize,
    evaluated, selector, checkpoint, min_steps
        As in `minimize`.
    residuals : bool, default False
        Whether each value that is told is a vector of residuals. The result is then a `FitResult`.
    loss, f_scale, absolute_sigma
        As in `minimize_residuals`. They require `residuals=True`.
    multiobjective : bool, default False
        Whether each value that is told is a sequence of objective values. The result is then a `FrontResult`.
    reference_point
        As in `minimize_multiobjective`, like a sequence for `maximize`. Both require `multiobjective=True`.

    Examples
    --------
    >>> optimizer = Optimizer([(-5, 5)] * 2, budget=100, rng=0)
    >>> while not optimizer.done:
    ...     points = optimizer.ask(4)
    ...     optimizer.tell(points, [x @ x for x in points])
    >>> optimizer.result().nfev
    100
    """

    def __init__(
        self,
        bounds: BoundsLike | None = None,
        budget: float | None = None,
        *,
        x0: PointLike | None = None,
        target: float | None = None,
        max_time: float | None = None,
        rng: RandomSeed = None,
        solver: str = "auto",
        constraints: ConstraintsLike = (),
        integrality: ArrayLike | None = None,
        tol: float | None = None,
        local: bool = False,
        maximize: MaximizeLike = False,
        evaluated: EvaluatedLike | None = None,
        selector: SelectorLike | None = None,
        checkpoint: str | PathLike[str] | None = None,
        min_steps: float = 1,
        residuals: bool = False,
        loss: LossLike = "linear",
        f_scale: float = 1.0,
        absolute_sigma: bool = False,
        multiobjective: bool = False,
        reference_point: ArrayLike | None = None,
    ) -> None:
        residual_loss = parse_loss(loss, f_scale, absolute_sigma)
        if not residuals and residual_loss != parse_loss():
            raise ValueError("loss, f_scale and absolute_sigma require residuals=True")
        if multiobjective and residuals:
            raise ValueError("multiobjective=True and residuals=True exclude each other")
        if not multiobjective and reference_point is not None:
            raise ValueError("reference_point requires multiobjective=True")
        self._space = SearchSpace(bounds, x0, integrality)
        self._parser = OutputParser(
            self._space,
            False if multiobjective else maximize,
            constraints,
            loss=residual_loss if residuals else None,
            objectives=parse_objective_set(maximize, reference_point) if multiobjective else None,
        )
        options = parse_run_options(
            self._parser.problem,
            budget,
            target=target,
            max_time=max_time,
            tol=tol,
            local=local,
            min_steps=min_steps,
        )
        self._engine, _, self._checkpoint = start_run(
            self._parser,
            options,
            rng=rng,
            solver=solver,
            selector=selector,
            evaluated=evaluated,
            checkpoint=checkpoint,
        )
        # With noise, a point may be pending several times.
        self._pending_trials: dict[bytes, list[Trial]] = {}
        self._earlier_trials = self._engine.requeued_trials  # asked for by an earlier process, and not told
        self._is_prepared = False  # whether `done` has made the search plan its next point
        self._curves: dict[Trial, LearningCurve] = {}  # of pending trials
        self._pruned_keys: set[bytes] = set()  # of the points that `report` has ended, until they are told
        self._lock = threading.RLock()
        if self._checkpoint:
            weakref.finalize(self, self._checkpoint.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the checkpoint, if there is one, so that another run can open it."""
        with self._lock:
            if self._checkpoint:
                self._checkpoint.close()

    def ask(self, n: int = 1) -> Any:
        """Return points to evaluate.

        Parameters
        ----------
        n : int, default 1
            The number of points. There are fewer, or none, only when the run has no more to dispatch.

        Returns
        -------
        ndarray of shape (n, d), or list of dict
            Dicts if the parameters have names.
        """
        trial_count, space = int(validate_number(n, "n", 0, 1e18)), self._space
        with self._lock:
            counters = self._engine.counters
            pending_count = min(counters.pending_count + trial_count, counters.budget)
            ask = AskRecord(pending_count, self._is_prepared and pending_count != counters.worker_count)
            self._engine.set_worker_count(pending_count)
            trials, self._is_prepared = self._ask_trials(trial_count), False
            if self._checkpoint and trials:
                self._checkpoint.append_ask(ask)
            for trial in trials:
                self._pending_trials.setdefault(trial.key, []).append(trial)
        return space.to_user_points(np.array([trial.x for trial in trials]).reshape(-1, space.variable_count))

    def tell(self, points: Any, values: Any) -> None:
        """Report the values of points, or the value of one point. If any is refused, none is taken.

        Parameters
        ----------
        points : point, sequence of points or DataFrame
            A point that was never asked for joins the design, and counts towards the budget.
        values : value or sequence of values
            What `fun` would return in `minimize`. NaN marks a point that failed or is lost.
        """
        points, values = iterate_points(points, self._space), iterate_rows(values)
        points, values = (list(part) if isinstance(part, Iterator) else part for part in (points, values))
        if isinstance(points, Mapping) or not _has_length(values) or self._is_single_point(points, values):
            points, values = [points], [values]
        if len(points) != len(values):
            raise ValueError(f"got {len(points)} points but {len(values)} values")
        with self._lock:
            vectors = [self._parse_point(point, f"points[{i}]") for i, point in enumerate(points)]
            for x, evaluation in zip(vectors, self._parse_outputs(vectors, values), strict=True):
                if self._pruned_keys and self._is_pruned(x):
                    self._pruned_keys.remove(x.tobytes())
                else:
                    self._record_evaluation(self._find_pending_trial(x), x, evaluation)

    def report(self, point: Any, value: Any) -> bool:
        """Report the next intermediate value of a pending point, and return whether it is pruned.

        Parameters
        ----------
        point : point
            One that `ask` has returned.
        value : value
            What a generator `fun` would yield in `minimize`.

        Returns
        -------
        bool
            True ends the trial: stop its evaluation. It needs no `tell`, and one that follows is ignored.
            After False, report the next value or `tell` the final one.

        Examples
        --------
        >>> optimizer = Optimizer([(-5, 5)], budget=30, rng=0)
        >>> while not optimizer.done:
        ...     (x,) = optimizer.ask()
        ...     for step in range(1, 21):
        ...         if optimizer.report(x, value := x[0] ** 2 + 1 / step):
        ...             break
        ...     optimizer.tell(x, value)
        >>> bool(optimizer.result().history.pruned.any())
        True
        """
        self._parser.validate_stepped_problem()
        number = parse_intermediate_value(value)
        with self._lock:
            if self._is_pruned(x := self._parse_point(point, "point")):
                return True
            if (trial := self._find_pending_trial(x)) is None:
                raise ValueError(f"report takes a point that was asked for and not yet told, got {point!r}")
            if len(self._pending_trials[trial.key]) > 1 or trial.phase == CONFIRM_PHASE:
                # The reports of concurrent repeats cannot be assigned to their trials.
                return False
            curve = self._curves.get(trial, LearningCurve())
            curve = self._engine.halving.get_rule(trial.phase).extend_curve(curve, number)
            if curve.is_pruned:
                self._record_evaluation(trial, x, self._parse_outputs([x], [SteppedOutput(value, curve)])[0])
                self._pruned_keys.add(x.tobytes())
            else:
                self._curves[trial] = curve
            return curve.is_pruned

    @property
    def pending(self) -> int:
        """The number of points that were asked for and not yet told."""
        with self._lock:
            return self._engine.counters.pending_count

    @property
    def done(self) -> bool:
        """Whether the run has no more points to dispatch, and waits for none."""
        with self._lock:
            if self._engine.counters.pending_count:
                return False
            self._engine.requeue_trials(trials := self._ask_trials(1))
            self._is_prepared = True
            return not trials

    def result(self) -> Result:
        """Return the result so far. The run can continue afterwards."""
        from hybridopt.engine.result_builder import build_result

        with self._lock:
            return build_result(self._engine)

    def _is_pruned(self, x: FloatArray) -> bool:
        return (key := x.tobytes()) in self._pruned_keys and key not in self._pending_trials

    def _record_evaluation(self, trial: Trial | None, x: FloatArray, evaluation: Evaluation) -> None:
        if trial in self._curves and evaluation.curve is None:
            evaluation = evaluation._replace(curve=self._curves[trial])
        if self._checkpoint:
            asked_x = trial.x if trial and trial.key != x.tobytes() else None
            phase = trial.phase if trial else GIVEN_PHASE
            self._checkpoint.append_record(x, evaluation, phase, is_grouped=True, asked_x=asked_x)
        if trial:
            self._curves.pop(trial, None)
            self._remove_pending_trial(trial)
            trial.x = x
            self._engine.tell(trial, evaluation)
        else:
            self._engine.supply_evaluation(x, evaluation)

    def _ask_trials(self, trial_count: int) -> list[Trial]:
        from hybridopt.execution.loop import ask_trials

        return ask_trials(self._engine, None, trial_count)

    def _is_single_point(self, points: Any, values: Any) -> bool:
        """Return whether this is one point, such as [0.5, 2.0], whose value has a length of its own."""
        if not _has_length(points):
            return True
        if _has_length(next(iter(points), ())):
            return False
        # With one variable, a flat list may hold several points, each with its own (value, constraints).
        problem = self._parser.problem
        has_several_parts = self._parser.constraints.is_returned_by_fun or bool(
            problem.loss or problem.objectives
        )
        is_single_output = has_several_parts and len(points) == 1 < len(values)
        return self._space.variable_count > 1 or is_single_output

    def _parse_outputs(self, vectors: list[FloatArray], outputs: Any) -> list[Evaluation]:
        """A refused call must not fix the number of constraint values."""
        constraints, layout = self._parser.constraints, self._parser.constraints.layout
        try:
            evaluations = [
                self._parser.parse_output(x, output) for x, output in zip(vectors, outputs, strict=True)
            ]
            validate_residual_counts(evaluations, self._engine.archive.residuals.row_count)
            validate_objective_counts(evaluations, self._engine.archive.objective_count)
            return evaluations
        except BaseException:
            constraints.layout = layout
            raise

    def _parse_point(self, point: Any, label: str) -> FloatArray:
        # The array that `ask` returned needs no validation.
        is_float_array = type(point) is np.ndarray and point.dtype == float
        if is_float_array and (trials := self._pending_trials.get(point.tobytes())):
            return trials[0].x
        return self._space.parse_user_point(point, label, allow_rounding=True)

    def _find_pending_trial(self, x: FloatArray) -> Trial | None:
        """Return the pending trial at this point, or at one that rounds to it."""
        if trials := self._pending_trials.get(x.tobytes()):
            return trials[0]
        self._earlier_trials = [trial for trial in self._earlier_trials if not trial.is_dispatched]
        candidates = [*(trials[0] for trials in self._pending_trials.values()), *self._earlier_trials]
        if not candidates:
            return None
        with np.errstate(all="ignore"):
            offsets = np.abs(np.array([trial.x for trial in candidates]) - x)
            distances = np.nan_to_num(offsets / _estimate_rounding_errors(x, self._space)).max(axis=1)
        if distances.min() > 1:
            return None
        if not (trial := candidates[distances.argmin()]).is_dispatched:
            self._engine.dispatch_trial(trial)
            self._pending_trials.setdefault(trial.key, []).append(trial)
        return trial

    def _remove_pending_trial(self, trial: Trial) -> None:
        if remaining_trials := self._pending_trials.pop(trial.key)[1:]:
            self._pending_trials[trial.key] = remaining_trials


def _estimate_rounding_errors(x: FloatArray, space: SearchSpace) -> FloatArray:
    """Return how far rounding may have moved each coordinate, by the number of its decimal digits."""
    exponents = [Decimal(repr(value)).normalize().as_tuple().exponent for value in x.tolist()]
    decimal_errors = np.fmin(0.501 * 10.0 ** np.array(exponents), space.compute_rounding_limits(x))
    scales = np.fmax(np.abs(x), np.nan_to_num(space.high - space.low, posinf=0.0))
    return np.where(space.is_integer, 0.0, np.fmax(ROUNDING_TOLERANCE * scales, decimal_errors))


def _has_length(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
