"""HybridSampler in the study configurations that Optuna supports."""

import importlib
import math
import pickle
import sys
from functools import partial

import moocore
import numpy as np
import optuna
import pytest
from optuna.testing.pytest_samplers import BasicSamplerTestCase, MultiObjectiveSamplerTestCase
from optuna.trial import TrialState

from hybridopt import Optimizer
from hybridopt.optuna import HybridSampler
from hybridopt.optuna.inferred_space import SpaceInference
from hybridopt.optuna.trial_records import RECORD_KEY

optuna.logging.set_verbosity(optuna.logging.ERROR)


def evaluate_quadratic(trial, optimum=1):
    x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
    return (x - optimum) ** 2 + (x + y) ** 2


def evaluate_mixed(trial):
    return (
        (math.log10(trial.suggest_float("rate", 1e-6, 1, log=True)) + 2) ** 2
        + (trial.suggest_float("stepped", 0.1, 1, step=0.1) - 0.7) ** 2
        + (trial.suggest_int("even", 2, 20, step=2) - 6) ** 2 / 50
        + math.log10(trial.suggest_int("units", 1, 1000, log=True) / 30) ** 2
        + (trial.suggest_categorical("kind", ["a", None, 2.5]) is not None)
        + trial.suggest_int("fixed", 0, 0)
    )


def evaluate_nested(trial):
    """The minimum is 0, with two layers and the option "b"."""
    value = evaluate_quadratic(trial) / 10
    for index in range(layer_count := trial.suggest_int("layer_count", 1, 3)):
        value += (trial.suggest_float(f"width{index}", 0, 1) - 0.3) ** 2
    if trial.suggest_categorical("kind", ["a", "b", "c"]) == "a":
        return value + 1
    if trial.suggest_categorical("has_decay", [False, True]):
        value += trial.suggest_float("decay", 0, 1)
    return value + abs(layer_count - 2) / 2 + (trial.params["kind"] == "c")


def evaluate_unreliably(trial):
    """Fail or prune trials by their number, and set a constraint."""
    value = evaluate_quadratic(trial)
    trial.set_constraint("x_limit", trial.params["x"] - 4)
    if trial.number % 5 == 3:
        raise ArithmeticError
    if trial.number % 7 == 6:
        trial.report(value + 1, 0)
        raise optuna.TrialPruned
    return value


def create_study(budget=40, seed=0, **options):
    return optuna.create_study(sampler=HybridSampler(budget, seed=seed), **options)


def load_study(storage, budget=40, seed=0):
    return optuna.load_study(study_name=None, storage=storage, sampler=HybridSampler(budget, seed=seed))


def run_trials(objective, trial_count=40, study=None, **options):
    study = study or create_study(trial_count)
    study.optimize(objective, trial_count, **options)
    return study


def get_params(study):
    return [trial.params for trial in study.trials]


@pytest.fixture
def storage():
    """A storage with one empty study."""
    storage = optuna.storages.InMemoryStorage()
    optuna.create_study(storage=storage)
    return storage


class TestOptunaSamplerContract(BasicSamplerTestCase, MultiObjectiveSamplerTestCase):
    @pytest.fixture
    def sampler(self):
        return HybridSampler


@pytest.mark.filterwarnings("error")
def test_every_distribution_type_uses_relative_sampling(monkeypatch):
    study = run_trials(evaluate_mixed, 1, create_study(80))
    monkeypatch.setattr(HybridSampler, "sample_independent", None)

    assert run_trials(evaluate_mixed, 79, study).best_value < 0.1


def test_direction_maximize():
    study = create_study(direction="maximize")

    assert run_trials(lambda trial: -evaluate_quadratic(trial), 40, study).best_value > -1e-3


def evaluate_two_objectives(trial):
    """The second is maximized. The front dominates 5/6 of the unit square."""
    x, y = trial.suggest_float("x", -5, 5), trial.suggest_float("y", -5, 5)
    return x**2 + y**2, -((x - 1) ** 2) - y**2


def test_multiobjective_study_covers_the_front():
    study = run_trials(evaluate_two_objectives, 40, create_study(directions=["minimize", "maximize"]))

    values = [trial.values for trial in study.best_trials]
    assert moocore.hypervolume(values, ref=[1, -1], maximise=[False, True]) > 0.75


def test_multiobjective_study_with_failures_and_constraints_resumes_identically():
    def evaluate(trial):
        values = evaluate_two_objectives(trial)
        trial.set_constraint("x_limit", 0.5 - trial.params["x"])
        if trial.number % 7 == 3:
            raise ArithmeticError if trial.number % 2 else optuna.TrialPruned
        return values

    whole, resumed = (create_study(directions=["minimize", "maximize"]) for _ in range(2))
    run_trials(evaluate, 40, whole, catch=ArithmeticError)
    for _ in range(2):
        resumed = run_trials(evaluate, 20, pickle.loads(pickle.dumps(resumed)), catch=ArithmeticError)

    assert get_params(resumed) == get_params(whole)
    assert min(trial.values[0] for trial in whole.best_trials) == pytest.approx(0.25, abs=0.05)


def test_study_of_six_objectives_is_left_to_tpe():
    study = create_study(directions=["minimize"] * 6)

    assert len(run_trials(lambda trial: evaluate_two_objectives(trial) * 3, 5, study).best_trials) == 5


def test_seed_determines_trials():
    first, second, other = (run_trials(evaluate_quadratic, 15, create_study(15, seed)) for seed in (0, 0, 1))

    assert get_params(first) == get_params(second) != get_params(other)


@pytest.mark.parametrize("first_objective", [evaluate_mixed, partial(evaluate_quadratic, optimum=-3)])
def test_reused_sampler_equals_new_sampler(first_objective):
    sampler = run_trials(first_objective, 12, create_study(study_name="same")).sampler
    reused = run_trials(evaluate_quadratic, 20, optuna.create_study(sampler=sampler, study_name="same"))

    assert get_params(reused) == get_params(run_trials(evaluate_quadratic, 20, create_study()))


def test_study_continues_past_budget():
    assert run_trials(evaluate_quadratic, 60, create_study(5)).best_value < 1e-3


def test_trials_of_another_sampler_are_used(storage):
    sampler = optuna.samplers.RandomSampler(0)
    run_trials(evaluate_quadratic, 30, optuna.load_study(study_name=None, storage=storage, sampler=sampler))

    assert run_trials(evaluate_quadratic, 6, load_study(storage, 36)).best_value < 1e-2


def test_unpickled_study_continues_the_same_search():
    copy = pickle.loads(pickle.dumps(run_trials(evaluate_quadratic, 10, create_study())))

    assert get_params(run_trials(evaluate_quadratic, 30, copy)) == get_params(run_trials(evaluate_quadratic))


@pytest.mark.parametrize(
    ("objective", "budget"),
    [(evaluate_quadratic, 100), (evaluate_mixed, 10), (evaluate_unreliably, 25), (evaluate_nested, 40)],
)
def test_new_sampler_per_trial_equals_long_lived_sampler(objective, budget, tmp_path):
    backend = optuna.storages.journal.JournalFileBackend(str(tmp_path / "journal.log"))
    storage = optuna.storages.JournalStorage(backend)
    optuna.create_study(storage=storage)
    for seed in [0, *[None, 7] * 12]:
        study = run_trials(objective, 1, load_study(storage, budget, seed), catch=ArithmeticError)
    expected = run_trials(objective, 25, create_study(budget), catch=ArithmeticError)

    assert get_params(study) == get_params(expected)


def test_budget_may_grow_with_every_trial(storage):
    for number in range(50):
        study = run_trials(evaluate_quadratic, 1, load_study(storage, number + 1, None))

    assert study.best_value < 0.05


def test_study_rebuilt_without_records_explores():
    trials = []
    for _ in range(12):
        study = create_study()
        study.add_trials(trials)
        last = run_trials(evaluate_quadratic, 1, study).trials[-1]
        trials.append(
            optuna.trial.create_trial(params=last.params, distributions=last.distributions, value=last.value)
        )

    assert len({round(trial.params["x"], 3) for trial in trials}) == 12


def test_long_lived_workers_ask_once_per_trial(storage, monkeypatch):
    calls, ask = [], Optimizer.ask
    monkeypatch.setattr(Optimizer, "ask", lambda self: calls.append(self) or ask(self))
    for study in [load_study(storage, 60), load_study(storage, 60, 1)] * 30:
        run_trials(evaluate_quadratic, 1, study)

    assert len(set(calls)) == 2 and len(calls) <= 2 * 60
    assert study.best_value < 1e-6


@pytest.mark.parametrize("has_write_race", [False, True])
def test_concurrent_workers_with_equal_seeds_sample_distinct_points(has_write_race, storage):
    for _ in range(15):
        running, records = [], []
        for _ in range(4):
            trial = load_study(storage, 60).ask()
            running.append((trial, evaluate_quadratic(trial)))
            if has_write_race:  # the next workers do not see this record
                records.append((trial._trial_id, storage.get_trial(trial._trial_id).system_attrs[RECORD_KEY]))
                storage.set_trial_system_attr(trial._trial_id, RECORD_KEY, None)
        for trial_id, record in records:
            storage.set_trial_system_attr(trial_id, RECORD_KEY, record)
        for trial, value in running:
            trial.study.tell(trial, value)
    study = load_study(storage)

    assert len({tuple(params.values()) for params in get_params(study)}) == 60
    assert study.best_value < 1e-2


def test_trial_of_killed_worker_does_not_block_search():
    study = run_trials(evaluate_quadratic, 3, create_study(100))
    evaluate_quadratic(study.ask())

    assert run_trials(evaluate_quadratic, 96, study).best_value < 1e-3


def test_threads_and_out_of_order_tells():
    study = run_trials(evaluate_quadratic, 20, create_study(60), n_jobs=4)
    for _ in range(10):
        trials = [study.ask() for _ in range(4)]
        for trial, value in reversed([(trial, evaluate_quadratic(trial)) for trial in trials]):
            study.tell(trial, value)

    assert study.best_value < 1e-2


def test_hyperband_brackets_share_one_search():
    study = create_study(pruner=optuna.pruners.HyperbandPruner(max_resource=27))

    def objective(trial):
        value = evaluate_quadratic(trial)
        trial.report(value, 0)
        trial.should_prune()  # initializes the brackets
        return value

    expected = run_trials(objective, 40, create_study(pruner=optuna.pruners.NopPruner()))
    assert get_params(run_trials(objective, 40, study)) == get_params(expected)


def test_transient_failures_do_not_change_the_sequence_of_points():
    def objective(trial):
        value = evaluate_quadratic(trial)
        return math.nan if trial.number % 3 == 2 else value

    completed = run_trials(objective, 30, create_study()).get_trials(states=[TrialState.COMPLETE])
    expected = run_trials(evaluate_quadratic, 20, create_study())

    assert [trial.params for trial in completed] == get_params(expected)


@pytest.mark.parametrize("error", [optuna.TrialPruned, ArithmeticError])
def test_search_avoids_region_of_pruned_or_failed_trials(error):
    def objective(trial):
        value = evaluate_quadratic(trial)
        if trial.params["y"] > 1:
            trial.report(-100.0, 0)  # an intermediate value below every final value
            raise error
        return value

    study = run_trials(objective, 50, catch=ArithmeticError)

    assert study.best_value < 0.05
    assert len(study.get_trials(states=[TrialState.COMPLETE])) > 30


def test_active_constraint_is_reached():
    def objective(trial):
        value = evaluate_quadratic(trial)
        trial.set_constraint("x_limit", trial.params["x"] + 1)
        return value

    assert 4 <= run_trials(objective, 60).best_value < 4.1  # the feasible minimum is 4


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_enqueued_parameters_are_kept_even_out_of_range():
    study = run_trials(evaluate_quadratic, 3, create_study())
    study.enqueue_trial({"x": 0.25})
    study.enqueue_trial({"x": 7.0, "y": 0.0})
    run_trials(evaluate_quadratic, 37, study)

    assert [trial.params["x"] for trial in study.trials[3:5]] == [0.25, 7.0]
    assert study.best_value < 1e-3


def test_conditional_parameters():
    def objective(trial):
        if trial.suggest_categorical("branch", ["left", "right"]) == "left":
            return evaluate_quadratic(trial) + trial.suggest_float("penalty", 1, 2)
        return evaluate_quadratic(trial) + trial.suggest_int("count", 0, 1) / 10

    assert run_trials(objective, 60).best_value < 0.3


def test_conditions_are_inferred_and_sampled_without_tpe(monkeypatch):
    study = run_trials(evaluate_nested, 40, create_study(100))
    inference = SpaceInference()
    inference.add_trials(study.trials)
    monkeypatch.setattr(HybridSampler, "sample_independent", None)

    assert inference.infer_space().conditions == {
        "width1": {"layer_count": [2, 3]},
        "width2": {"layer_count": [3]},
        "has_decay": {"kind": [1, 2]},
        "decay": {"has_decay": [1]},
    }
    assert run_trials(evaluate_nested, 60, study).best_value < 0.02


def test_parameter_that_depends_on_a_float_is_left_to_tpe():
    def objective(trial):
        value = evaluate_quadratic(trial)
        return value + (trial.suggest_float("z", 0, 1) if trial.params["x"] < 0 else 0)

    study = run_trials(objective)

    assert set(study.sampler.infer_relative_search_space(study, study.trials[-1])) == {"x", "y"}
    assert study.best_value < 0.01


def test_finite_space_is_exhausted_before_any_repeat():
    study = run_trials(lambda trial: trial.suggest_int("n", 1, 6), 10)

    np.testing.assert_array_equal(sorted(trial.params["n"] for trial in study.trials[:6]), range(1, 7))


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="budget"):
        HybridSampler(0)


def test_import_without_optuna_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "hybridopt.optuna")
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[optuna\]"):
        importlib.import_module("hybridopt.optuna")


@pytest.mark.filterwarnings("ignore::RuntimeWarning:optuna")
def test_integer_beyond_float64_is_left_to_tpe():
    study = run_trials(lambda trial: evaluate_quadratic(trial) + 0 * trial.suggest_int("seed", 0, 2**63 - 1))
    assert study.best_value < 1e-3


@pytest.mark.parametrize("choices", [[1, 1.0, True, "best"], ["a", "a", "a", "best"]])
def test_equal_choices_do_not_stall_the_search(choices):
    study = run_trials(
        lambda trial: evaluate_quadratic(trial) + (trial.suggest_categorical("kind", choices) != "best")
    )
    assert study.best_value < 0.1
