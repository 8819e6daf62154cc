"""`HybridSearchCV`: scikit-learn's `RandomizedSearchCV`, with candidates chosen from the scores so far."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.callback import CallbackContext
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import check_random_state

from hybridopt.api.optimizer import Optimizer
from hybridopt.sklearn.candidate_space import Candidate, CandidateSpace, JointSpace, select_spaces

MAX_JOINT_DIMENSION = 40  # of dicts that share one search; the Gaussian process is not used above it

type FitRecord = dict[str, Any]  # scikit-learn's result for one candidate on one split


class HybridSearchCV(RandomizedSearchCV):
    """Search hyperparameters with hybridopt, through the interface of `RandomizedSearchCV`.

    The parameters, attributes and methods are those of `RandomizedSearchCV`. In addition to lists and SciPy
    distributions, `param_distributions` may contain `Real`, `Integer` and `Choice`, also with
    `active_if`. With several metrics, the search maximizes the one that `refit` names, or else the first.

    Examples
    --------
    >>> from hybridopt import Real
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> space = {"C": Real(1e-3, 1e3, log=True), "kernel": ["linear", "rbf"]}
    >>> search = HybridSearchCV(SVC(), space, n_iter=20, random_state=0).fit(*load_iris(return_X_y=True))
    >>> len(search.cv_results_["params"])
    20
    """

    def _run_search(
        self, evaluate_candidates: Callable[..., dict[str, Any]], *, callback_ctx: CallbackContext
    ) -> None:
        random_state = check_random_state(self.random_state)
        spaces = select_spaces(self.param_distributions, self.n_iter, random_state)
        batch_size = math.ceil(effective_n_jobs(self.n_jobs) / max(self.n_splits_, 1))
        context = callback_ctx.subcontext(task_name="search", max_subtasks=None)
        context.call_on_fit_task_begin(estimator=self)
        evaluator = _CandidateEvaluator(self, evaluate_candidates, context)
        while spaces:
            remaining_count = self.n_iter - len(evaluator.candidates)
            budget = math.ceil(remaining_count / len(spaces))
            is_joinable = sum(len(space.bounds) for space in spaces) < MAX_JOINT_DIMENSION
            space: CandidateSpace | JointSpace
            if len(spaces) > 1 and spaces[0].point_count > budget and is_joinable:
                space, budget, spaces = JointSpace(spaces), remaining_count, []
            else:
                space = spaces.pop(0)
            optimizer = Optimizer(space.bounds, budget, maximize=True, rng=random_state.randint(2**31 - 1))
            points = space.initial_points or optimizer.ask(batch_size)
            while points:
                optimizer.tell(points, evaluator.score_batch([space.decode_point(p) for p in points]))
                points = optimizer.ask(batch_size)
        context.call_on_fit_task_end(estimator=self)
        fit_records = evaluator.collect_fit_records()
        # `fit` stores this dict object as `cv_results_`, so it is updated in place.
        evaluator.last_results.clear()
        evaluator.last_results.update(
            super()._format_results(evaluator.candidates, self.n_splits_, fit_records)
        )

    def _format_results(
        self, candidate_params: list[Candidate], n_splits: int, out: list[FitRecord], more_results: Any = None
    ) -> dict[str, Any]:
        """Return the raw records. Formatting the whole table after each batch would take quadratic time."""
        return {"fit_records": out}


class _CandidateEvaluator:
    """Records every candidate. scikit-learn discards a batch in which all fits fail, and raises."""

    def __init__(
        self,
        search: HybridSearchCV,
        evaluate_candidates: Callable[..., dict[str, Any]],
        callback_context: CallbackContext,
    ) -> None:
        self.candidates: list[Candidate] = []
        self.last_results: dict[str, Any] = {}
        self._search, self._evaluate_candidates = search, evaluate_candidates
        self._callback_context = callback_context
        self._splitter = _CachedSplitter(search._checked_cv_orig)
        self._records_by_candidate: list[list[FitRecord]] = []  # empty for a discarded batch
        self._last_error: ValueError | None = None

    def score_batch(self, candidates: list[Candidate]) -> list[float]:
        """Cross-validate `candidates` and return their mean scores, with NaN where a fit failed."""
        self.candidates += candidates
        split_count = self._search.n_splits_
        fit_count = split_count * len(candidates)
        context = self._callback_context.subcontext(
            task_name="candidate-batch", max_subtasks=fit_count, sequential_subtasks=False
        )
        context.call_on_fit_task_begin(estimator=self._search)
        try:
            self.last_results = self._evaluate_candidates(candidates, cv=self._splitter, callback_ctx=context)
        except ValueError as error:
            if self._search.error_score == "raise" or "fits failed" not in str(error):
                raise
            self._last_error = error
            self._records_by_candidate += [[] for _ in candidates]
            return [math.nan] * len(candidates)
        finally:
            context.call_on_fit_task_end(estimator=self._search)
        records = self.last_results["fit_records"][-fit_count:]
        self._records_by_candidate += [records[i : i + split_count] for i in range(0, fit_count, split_count)]
        return np.reshape(list(map(self._get_score, records)), (-1, split_count)).mean(axis=1).tolist()

    def collect_fit_records(self) -> list[FitRecord]:
        """Return the records of all candidates in order, with `error_score` for the discarded ones."""
        if self._last_error is None:
            return self.last_results["fit_records"]
        if not self.last_results:
            raise self._last_error
        failure_count = sum(not records for records in self._records_by_candidate)
        details = str(self._last_error).rpartition("-" * 80)[2]
        warnings.warn(
            f"All fits failed for {failure_count} of {len(self.candidates)} candidates. Last error:{details}",
            FitFailedWarning,
            stacklevel=2,
        )
        template, scores = self.last_results["fit_records"][0], self._search.error_score
        if isinstance(template["test_scores"], dict):
            scores = dict.fromkeys(template["test_scores"], scores)
        failed_record = {key: scores if key.endswith("_scores") else math.nan for key in template}
        failed_records = [failed_record] * self._search.n_splits_
        return [record for records in self._records_by_candidate for record in records or failed_records]

    def _get_score(self, record: FitRecord) -> float:
        scores, refit = record["test_scores"], self._search.refit
        if record["fit_error"] is not None:
            return math.nan
        if not isinstance(scores, dict):
            return scores
        return scores[refit if isinstance(refit, str) and refit in scores else next(iter(scores))]


class _CachedSplitter:
    """Gives every batch the same folds, also if the splitter shuffles without a seed."""

    def __init__(self, splitter: Any) -> None:
        self._splitter, self._splits = splitter, list[Any]()

    def split(self, *args: Any, **kwargs: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*args, **kwargs))
        return self._splits
