"""`minimize(problem)` honours what a cocoex or ioh problem declares."""

import cocoex
import ioh
import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint

from hybridopt import minimize


def create_suite(name, dimension=2, function_index=1):
    return cocoex.Suite(
        name, "", f"dimensions:{dimension} function_indices:{function_index} instance_indices:1"
    )


@pytest.mark.parametrize("is_passed", [False, True])
def test_coco_constraints_are_applied_once(is_passed):
    suite = create_suite("bbob-constrained")
    problem = suite[0]
    constraints = NonlinearConstraint(problem.constraint, -np.inf, 0) if is_passed else ()
    result = minimize(problem, budget=100, constraints=constraints, rng=0)
    assert problem.evaluations_constraints == 100 and problem.final_target_hit
    assert problem.constraint(result.x).max() <= 1e-8


def test_coco_integer_variables_are_integers():
    suite = create_suite("bbob-mixint", dimension=5)
    points = minimize(suite[0], budget=40, solver="de", rng=0).history.x
    assert (points == np.rint(points)).all(axis=0).tolist() == [True] * 4 + [False]


def test_coco_problem_with_two_objectives_is_refused():
    suite = create_suite("bbob-biobj")
    with pytest.raises(ValueError, match="2 objectives"):
        minimize(suite[0], budget=10)


def test_restarts_reach_coco_observer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suite, observer = create_suite("bbob", function_index=15), cocoex.Observer("bbob", "result_folder: run")
    problem, search_counts = suite[0], []
    problem.observe_with(observer)
    minimize(
        problem,
        budget=300,
        solver="mlsl",
        rng=0,
        callback=lambda best: search_counts.append(best.search_count),
    )
    problem.free()
    lines = next(tmp_path.rglob("*.rdat")).read_text().splitlines()
    assert sum(not line.startswith("%") for line in lines) >= search_counts[-1] - 1 > 0


def test_ioh_maximization_is_followed():
    problem = ioh.get_problem(1104, 1, 2, ioh.ProblemClass.CEC2013)
    assert minimize(problem, budget=300, rng=0).fun == pytest.approx(problem.optimum.y)


def test_ioh_integer_problem_is_solved():
    problem = ioh.get_problem(1, 1, 8, ioh.ProblemClass.PBO)
    assert minimize(problem, budget=256, solver="step", rng=0).fun == 8


def test_ioh_hidden_constraint_is_applied():
    problem = ioh.get_problem(1, 1, 2)
    limit = problem.optimum.x[0] - 1
    problem.add_constraint(
        ioh.RealConstraint(lambda x: max(x[0] - limit, 0.0), 1.0, 1.0, ioh.ConstraintEnforcement.HIDDEN)
    )
    result = minimize(problem, budget=600, rng=0)
    assert result.x[0] == pytest.approx(limit, abs=1e-3) and result.x[0] <= limit + 1e-8
