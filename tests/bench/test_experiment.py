import csv
from dataclasses import replace
from functools import partial

import moocore
import numpy as np
import pytest

from hybridopt.bench import run_experiment
from hybridopt.bench.experiment import PRECISIONS
from hybridopt.bench.measurement import measure_solver
from hybridopt.bench.multiobjective_solvers import MULTIOBJECTIVE_SOLVERS, OutputLayout
from hybridopt.bench.solvers import SOLVERS
from hybridopt.cli import main

SMALL_EXPERIMENT = {"functions": [1, 15], "dimensions": [2], "instances": [1, 72], "budget": 50}


def read_restart_counts(output_directory):
    """Return the evaluation counts of the rows in COCO's restart log."""
    (path,) = output_directory.rglob("*.rdat")
    return [int(line.split()[0]) for line in path.read_text().splitlines() if not line.startswith("%")]


def clear_seconds(runs):
    return [replace(run, seconds=0) for run in runs]


@pytest.mark.parametrize("solver", SOLVERS)
def test_run_record_matches_coco_observer(solver, tmp_path):
    (run,) = run_experiment(tmp_path / "é b", solver, [8], [2], [72], budget=40)

    (data_path,) = (tmp_path / "é b" / "coco" / solver).rglob("*.dat")
    evaluations, _, errors = np.loadtxt(data_path, comments="%", usecols=(0, 1, 2)).T
    assert run.evaluations == evaluations[-1] <= 80
    assert run.hits == [evaluations[np.argmax(errors <= p)] for p in PRECISIONS if errors[-1] <= p]


def test_solver_is_restarted_until_budget_is_exhausted():
    budgets = []

    def evaluate_two_points(fun, bounds, budget, rng):
        budgets.append(budget)
        fun(np.array([0.5]))
        fun(np.array([-9.0]))  # is clipped to the bounds

    result = measure_solver(evaluate_two_points, np.sum, np.array([[0.0, 1.0]]), 5, [0.7, 0.0, -1.0], None)

    assert result == (5, [1, 2]) and budgets == [5, 3, 1]


def test_interrupted_experiment_resumes_with_missing_runs(tmp_path, monkeypatch):
    expected = run_experiment(tmp_path / "expected", "scipy-de", **SMALL_EXPERIMENT)
    solve, budgets = SOLVERS["scipy-de"], []

    def interrupt_third_call(fun, bounds, budget, rng):
        budgets.append(budget)
        if len(budgets) == 3:
            fun(bounds[:, 0])
            raise KeyboardInterrupt
        solve(fun, bounds, budget, rng)

    monkeypatch.setitem(SOLVERS, "scipy-de", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        run_experiment(tmp_path, "scipy-de", **SMALL_EXPERIMENT)
    assert len(list((tmp_path / "coco").rglob("*.info"))) == 2

    assert clear_seconds(run_experiment(tmp_path, "scipy-de", **SMALL_EXPERIMENT)) == clear_seconds(expected)
    assert len(budgets) == 5 and len(list((tmp_path / "coco").rglob("*.info"))) == 4


def test_output_directory_rejects_other_settings(tmp_path):
    run_experiment(tmp_path, "scipy-de", **SMALL_EXPERIMENT)

    with pytest.raises(ValueError, match="settings"):
        run_experiment(tmp_path, "scipy-de", **SMALL_EXPERIMENT, seed=1)


def test_parallel_command_matches_serial_run(tmp_path, capsys):
    options = (
        "--solvers multistart-slsqp,scipy-de --functions f1 15 --dimensions 2 --instances 1,72 --budget 50"
    )
    serial_runs = run_experiment(tmp_path / "serial", "multistart-slsqp", **SMALL_EXPERIMENT)

    assert main(["bench", str(tmp_path), *options.split(), "--jobs", "2"]) == 0

    with (tmp_path / "ert.csv").open() as file:
        rows = {(r["solver"], r["function"], r["precision"]): r for r in csv.DictReader(file)}
    ert = np.mean([run.get_runtime(1e-2) for run in serial_runs if run.function == 1])
    assert float(rows["multistart-slsqp", "1", "0.01"]["ert"]) == ert
    assert f"{ert:.0f} (1.0)" in capsys.readouterr().out
    assert (tmp_path / "runtimes.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--solvers simplex", "solver simplex"),
        ("--functions 20-99999999999", "function 25"),
        ("--dimensions 4", "dimension 4"),
        ("--instances 5-1", "ascending range"),
        ("--instances 0", "instance 0"),
        ("--budget 0", "budget is 0"),
        ("--precision 0.05", "not a COCO target"),
        ("--precision 1e-2 --table 1e-5", "runs end at"),
        ("--jobs 0", "jobs is 0"),
    ],
)
def test_invalid_options_are_rejected_before_any_output(options, message, tmp_path, capsys):
    assert main(["bench", str(tmp_path / "out"), *options.split()]) == 2

    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_restart_after_early_return_is_signaled_to_observer(tmp_path, monkeypatch):
    def evaluate_ten_points(fun, bounds, budget, rng):
        for _ in range(10):
            fun(rng.uniform(*bounds.T))

    monkeypatch.setitem(SOLVERS, "ten-points", evaluate_ten_points)
    run_experiment(tmp_path, "ten-points", [15], [2], [1], budget=25)

    assert read_restart_counts(tmp_path) == [11, 21, 31, 41]


@pytest.mark.parametrize("solver", ["pycma-bipop", "hybridopt"])
def test_internal_restarts_are_signaled_to_observer(solver, tmp_path):
    run_experiment(tmp_path, solver, [24], [2], [1], budget=1000)

    assert 1 <= len(read_restart_counts(tmp_path)) < 100


@pytest.mark.parametrize("solver", MULTIOBJECTIVE_SOLVERS)
def test_biobjective_hits_match_the_hypervolume_of_the_observed_points(solver, tmp_path):
    (run,) = run_experiment(tmp_path, solver, [1], [2], [1], suite="bbob-biobj", budget=30)

    (archive_path,), (log_path,) = tmp_path.rglob("*.adat"), tmp_path.rglob("*_hyp.dat")
    best_volume = float(log_path.read_text().split("reference value = ")[1].split()[0])
    rows = np.loadtxt(archive_path, comments="%", usecols=(0, 1, 2))
    ideal, nadir = np.array([394.48, -152.04]), np.array([426.27966080, -120.24033920])  # of f1, instance 1
    assert run.evaluations == 60 and len(run.hits) > 12
    for precision, hit in list(zip(PRECISIONS, run.hits, strict=False))[11:]:  # those below 1
        gaps = [
            best_volume - moocore.hypervolume((rows[mask, 1:] - ideal) / (nadir - ideal), ref=1.0)
            for mask in (rows[:, 0] < hit, rows[:, 0] <= hit)
        ]
        assert gaps[0] > precision >= gaps[1]


@pytest.mark.parametrize("solver", MULTIOBJECTIVE_SOLVERS)
def test_multiobjective_solver_is_guided_by_the_constraints(solver):
    points = []

    def evaluate(x):
        points.append(x)
        return np.array([x[0] + x[1], x[0] - x[1], 0.5 - x[0]])  # without the constraint, x[0] tends to 0

    solve = partial(MULTIOBJECTIVE_SOLVERS[solver], OutputLayout(np.full(2, 2.0), 1))
    budget = 60 if solver == "optuna-tpe" else 400
    measure_solver(solve, evaluate, np.array([[0.0, 1.0]] * 2), budget, [], np.random.default_rng(0))

    assert len(points) == budget and 0.4 < np.median(np.array(points)[budget // 2 :, 0]) < 0.75


def test_command_runs_the_biobjective_suite_in_a_directory_of_its_own(tmp_path, capsys):
    arguments = [
        "bench",
        str(tmp_path),
        "--dimensions",
        "2",
        "--instances",
        "1",
        "--budget",
        "30",
        "--jobs",
        "1",
    ]

    assert not main([*arguments, "--suite", "bbob-biobj", "--functions", "1,55"])
    assert "f55 2-D" in capsys.readouterr().out and (tmp_path / "runtimes.png").exists()
    assert main([*arguments, "--functions", "1", "--precision", "1e-5"])
    assert "Repeat those settings" in capsys.readouterr().err
