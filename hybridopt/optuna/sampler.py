"""`HybridSampler`: the implementation of Optuna's sampler interface."""

import threading
import zlib
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from hybridopt._utils.validation import validate_number
from hybridopt.core.objective_set import MAX_OBJECTIVE_COUNT
from hybridopt.optuna.distributions import Distributions, decode_point, decode_value
from hybridopt.optuna.inferred_space import SpaceInference
from hybridopt.optuna.replay import SearchReplay
from hybridopt.optuna.trial_records import (
    RECORD_KEY,
    SearchPlan,
    TrialRecord,
    create_record,
    get_record,
    is_record_stored,
    iterate_records,
    read_trials,
)

MAX_EXPLORATION_FRACTION = 0.25  # of the budget, for finding the branches of a conditional space


class HybridSampler(BaseSampler):
    """Sample a study's parameters with hybridopt.

    The conditions of a conditional space are inferred from the finished trials. TPE samples the parameters
    that are new, that have varying ranges, or whose condition cannot be inferred. A study may have up to five
    objectives; TPE samples one with more.

    The state of the search is a function of the study's trials, so any number of processes can share or
    resume a stored study.

    Parameters
    ----------
    budget : int, default 100
        The planned total number of trials in the study. The study may run for longer.
    seed : int, optional
        The random seed. A resumed search keeps the seed that it was started with.

    Examples
    --------
    >>> import optuna
    >>> study = optuna.create_study(sampler=HybridSampler(budget=30, seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=30)
    >>> round(study.best_params["x"], 2)
    2.0
    """

    def __init__(self, budget: int = 100, *, seed: int | None = None) -> None:
        self._budget = int(validate_number(budget, "budget", 1, 1e18))
        self._seed = int(np.random.default_rng(seed).integers(2**53))  # exact in every JSON parser
        self._initialize_caches()

    def _initialize_caches(self) -> None:
        self._lock = threading.Lock()
        self._replay: SearchReplay | None = None
        self._inference = SpaceInference()
        self._inference_source: tuple[int, TrialRecord] | None = None  # a study ID and one of its records

    def __getstate__(self) -> dict[str, int]:
        return {"_budget": self._budget, "_seed": self._seed}

    def __setstate__(self, state: dict[str, int]) -> None:
        self._budget, self._seed = state["_budget"], state["_seed"]
        self._initialize_caches()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._store_record(study, trial)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> Distributions:
        if len(study.directions) > MAX_OBJECTIVE_COUNT:
            return {}
        with self._lock:
            self._update_inference(study)
            is_exploring = self._is_exploring(trial, self._get_plan(study, trial))
            return {} if is_exploring else dict(self._inference.infer_space().distributions)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            trials = read_trials(study)
            # A sampler that wraps this one may not forward `before_trial`.
            own_record = get_record(trials[trial.number]) or self._store_record(study, trial)
            later_records = iterate_records(trials, range(len(trials) - 1, trial.number, -1))
            last_record = next((r for r in later_records if r["plan"] == own_record["plan"]), own_record)
            # The cache is empty during the update, so that an interrupt cannot leave it half updated.
            replay, self._replay = self._replay, None
            space = self._inference.infer_space().restrict_parameters(search_space)
            if not (replay and replay.space == space and replay.try_update(trials, last_record)):
                replay = SearchReplay(trials, last_record, space, study.directions)
            self._replay = replay
            return decode_point(replay.get_point(trial.number), search_space)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        # A seed per trial and parameter keeps processes with equal seeds from drawing equal values.
        plan = self._get_plan(study, trial)
        entropy = [plan["seed"], trial.number, zlib.crc32(param_name.encode())]
        rng = np.random.default_rng(entropy)
        with self._lock:
            is_exploring = self._is_exploring(trial, plan)
            coordinates = self._inference.find_unseen_coordinates(param_name, param_distribution)
        if is_exploring and coordinates:
            return decode_value(param_distribution, int(rng.choice(coordinates)))
        seed = int(rng.integers(2**32))
        sampler = RandomSampler(seed) if is_exploring else TPESampler(seed=seed, multivariate=False)
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def _update_inference(self, study: Study) -> None:
        trials, source = read_trials(study), self._inference_source
        self._inference_source = None  # so that an interrupt cannot leave the inference half updated
        if not (source and source[0] == study._study_id and is_record_stored(source[1], trials)):
            self._inference = SpaceInference()
        self._inference.add_trials(trials)
        record = next(iterate_records(trials, reversed(range(len(trials)))), None)
        self._inference_source = (study._study_id, record) if record else None

    def _is_exploring(self, trial: FrozenTrial, plan: SearchPlan) -> bool:
        """Each new branch restarts the search, so the first trials look for branches at random."""
        is_early = trial.number < MAX_EXPLORATION_FRACTION * plan["stop"]
        return is_early and self._inference.has_unexplored_branch()

    def _get_plan(self, study: Study, trial: FrozenTrial) -> SearchPlan:
        trials = read_trials(study)
        record = get_record(trials[trial.number]) if 0 <= trial.number < len(trials) else None
        return record["plan"] if record else SearchPlan(start=0, stop=self._budget, seed=self._seed)

    def _store_record(self, study: Study, trial: FrozenTrial) -> TrialRecord:
        record = create_record(read_trials(study), trial.number, self._budget, self._seed)
        study._storage.set_trial_system_attr(trial._trial_id, RECORD_KEY, record)  # type: ignore[arg-type]
        return record
