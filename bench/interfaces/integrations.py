"""The search estimator and the Optuna sampler, on cheap tasks. The size is the number of trials."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from case import Case


def prepare_search(module: str, name: str, trial_count: int) -> Callable[[], object]:
    from scipy.stats import loguniform
    from sklearn.datasets import load_wine
    from sklearn.preprocessing import scale
    from sklearn.svm import SVC

    X, y = load_wine(return_X_y=True)
    space = {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-4, 1), "kernel": ["rbf", "sigmoid"]}

    def fit_search(trial_count: int) -> object:
        return getattr(import_module(module), name)(SVC(), space, n_iter=trial_count, random_state=0).fit(
            scale(X), y
        )

    fit_search(15)  # completes the imports
    return partial(fit_search, trial_count)


def prepare_study(use_hybridopt: bool, trial_count: int) -> Callable[[], object]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def evaluate_trial(trial: Any) -> float:
        x = [trial.suggest_float(name, -5, 5) for name in "abc"]
        steps = trial.suggest_int("n", 1, 20) % 7 + trial.suggest_categorical("kind", [2, 0, 1])
        return abs(x[0] - 1) + (x[0] + x[1]) ** 2 + abs(x[2] * x[1] - 2) + steps

    def run_study(trial_count: int) -> None:
        create_sampler = (
            partial(import_module("hybridopt.optuna").HybridSampler, trial_count)
            if use_hybridopt
            else optuna.samplers.TPESampler
        )
        optuna.create_study(sampler=create_sampler(seed=0)).optimize(evaluate_trial, trial_count)

    run_study(20)
    return partial(run_study, trial_count)


CASES = [
    Case(
        "HybridSearchCV",
        "RandomizedSearchCV",
        (50, 500),
        partial(prepare_search, "hybridopt.sklearn", "HybridSearchCV"),
        partial(prepare_search, "sklearn.model_selection", "RandomizedSearchCV"),
    ),
    Case(
        "HybridSampler",
        "Optuna's TPE",
        (100, 1000),
        partial(prepare_study, True),
        partial(prepare_study, False),
    ),
]
