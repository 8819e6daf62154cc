"""The pretrained selector matches the code, and the scripts that rebuild it run."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import evaluate_multimodal
from scipy.optimize import NonlinearConstraint

from hybridopt.portfolio import MEMBERS
from hybridopt.scheduling.allocators import load_pretrained_selector
from hybridopt.scheduling.arms import get_default_weights
from hybridopt.selectors import Selector, read_scenario
from hybridopt.selectors.portfolio_training import ablation, pretraining, training_problems
from hybridopt.selectors.portfolio_training.forkable_run import ForkableRun, TrainingProblem

ROOT = Path(__file__).parents[3]
RETRAINING_ADVICE = "rebuild the selector as selectors/README.md describes"


def generate_small_problem(seed):
    """A multimodal problem without a funnel, which the probe rarely solves."""

    def evaluate(x):
        return float(np.sum(x * np.sin(5 * x + 3 * np.roll(x, 1) + seed)))

    return SimpleNamespace(
        fun=evaluate, bounds=[(-3, 5)] * 2, budget=300, f_best=None, family=f"family{seed}", modifiers=()
    )


@pytest.fixture
def run_script(monkeypatch, capsys):
    def run(path, *arguments):
        monkeypatch.setattr("sys.argv", [path, "--jobs", "1", *map(str, arguments)])
        runpy.run_path(str(ROOT / path), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_only_the_library_is_a_package():
    """A top-level package named `selectors` would hide the standard library's, which `subprocess` imports."""
    assert [path.parent.name for path in ROOT.glob("*/__init__.py")] == ["hybridopt"]


def test_pretrained_selector_has_current_arms():
    assert set(load_pretrained_selector().algorithms) == set(get_default_weights()), RETRAINING_ADVICE


def test_pretrained_selector_has_current_features():
    """One search of every arm gives the per-arm features. The larger problem has no smoothing search."""
    initial, large = (
        ForkableRun(TrainingProblem(evaluate_multimodal, [(-5, 5)] * d, 20_000), seed=0).run_initial_phases()
        for d in (2, 17)
    )
    rng, constraint = np.random.default_rng(0), NonlinearConstraint(np.sum, 1, np.inf)
    variant = TrainingProblem(
        lambda x: x @ x + rng.normal(), [(-5, 5)] * 2, 2000, None, constraint, np.array([True, False])
    )
    names = set(large.scheduler.compute_features())
    names |= set(ForkableRun(variant, seed=0).run_initial_phases().scheduler.compute_features())

    for arm in get_default_weights():
        run = initial.fork({}).run_search(arm)
        names |= set(run.scheduler.compute_features())

    trained_names = set(load_pretrained_selector().features)
    # These appear only after a resumed probe, or a verification that finds a better point.
    rare_names = {"probe.gap", "probe.improved", "probe.wasted", "verify.gap", "verify.improved"}
    assert not trained_names - names - rare_names, RETRAINING_ADVICE
    # An arm with a low default weight has not run yet in any training state, so its features are absent.
    assert {name.split(".")[0] for name in names - trained_names} <= set(get_default_weights()), (
        RETRAINING_ADVICE
    )


def test_pretrained_selector_was_fitted_to_stored_measurements():
    table = pretraining.PretrainingData.load(ROOT / "portfolio" / "measured.npz").table
    selector = load_pretrained_selector()

    assert (selector.features, selector.algorithms) == (table.feature_names, table.algorithms)
    np.testing.assert_array_equal(selector.high, np.nanmax(table.features, axis=0))


def test_scripts_measure_train_export_and_validate(run_script, monkeypatch, tmp_path):
    monkeypatch.setitem(MEMBERS, "gp", MEMBERS["de"])  # much faster
    for module in pretraining, training_problems:
        monkeypatch.setattr(module, "generate_base_problem", generate_small_problem)
    data_option = "--data", tmp_path / "measured.npz"

    run_script("portfolio/measure.py", *data_option, "--problems", 10, "--out", tmp_path / "runs")
    run_script("selectors/train.py", *data_option, "--model", tmp_path / "selector.npz")
    run_script("selectors/train.py", *data_option, "--export", tmp_path / "scenario")
    report = run_script(
        "selectors/validate.py", *data_option, "--problems", 1, "--out", tmp_path / "ablation"
    )

    selector, scenario = Selector.load(tmp_path / "selector.npz"), read_scenario(tmp_path / "scenario")
    assert {"bfgs", "cma", "de", "mlsl"} <= set(selector.algorithms) == set(scenario.algorithms)
    assert selector.features == scenario.feature_names
    ratios = {
        row[1].strip(): float(row[2].split()[0])
        for row in (line.split("|") for line in report.splitlines()[3:])
    }
    assert ratios["selector"] == 1
    assert ratios["virtual best"] <= ratios["best fixed schedule"] <= ratios["cma alone"]
    assert {"no probe", "no reuse of the design"} <= set(ratios)


def test_ablation_without_design_charges_it_but_does_not_evaluate_it():
    run = ForkableRun(TrainingProblem(evaluate_multimodal, [(-5, 5)] * 2, 2000), seed=0)
    hidden_count = ablation._run_probe_without_design(run, {}, design_size=100)

    assert hidden_count >= 80
    assert run.evaluation_count == run.best_values.size + hidden_count


def test_stored_measurements_cover_both_kinds_of_probe():
    """A run without a budget has no smoothing search, so the selector must not depend on its features."""
    data = pretraining.PretrainingData.load(ROOT / "portfolio" / "measured.npz")
    table = data.table.select_rows(data.row_seeds < training_problems.FIRST_VARIANT_SEED)
    is_known = ~np.isnan(table.features)
    known_fractions = dict(zip(table.feature_names, is_known.mean(axis=0), strict=True))

    assert known_fractions["smoothing.steps"] > 0.25 and known_fractions["basin.slope"] > 0.2
