import numpy as np
import pytest

from hybridopt.problems import FAMILIES, generate

pytestmark = pytest.mark.filterwarnings("error")


def sample_test_points(problem, n=30):
    interior = np.random.default_rng(0).uniform(*problem.bounds.T, (n, len(problem.bounds)))
    return np.vstack([interior, problem.bounds.T])


@pytest.fixture(scope="module")
def problems():
    return [generate(seed) for seed in range(600)]


@pytest.mark.parametrize("family", FAMILIES)
def test_family_is_valid_at_extreme_dimensions(family):
    for d in (FAMILIES[family].min_dimension, 7, 40):
        for seed in range(4):
            problem = generate(seed, family=family, d=d)
            low, high = problem.bounds.T

            assert problem.family == family and problem.bounds.shape == (d, 2)
            assert np.isfinite(problem.bounds).all() and (low < high).all()
            assert not np.isneginf([problem.fun(x) for x in sample_test_points(problem)]).any()
            if problem.x_best is not None:
                assert ((low <= problem.x_best) & (problem.x_best <= high)).all()
                assert np.isfinite(problem.f_best) and problem.true_fun(problem.x_best) == problem.f_best


def test_seed_determines_problem_and_noise(problems):
    for seed in range(60):
        first, second = generate(seed), generate(seed)
        points = sample_test_points(problems[seed], 3)

        assert first.budget == second.budget
        np.testing.assert_array_equal([first.fun(x) for x in points], [second.fun(x) for x in points])


def test_draws_cover_families_dimensions_and_budgets(problems):
    dimensions = np.array([len(p.bounds) for p in problems])
    budgets = np.array([p.budget for p in problems]) / dimensions

    assert {p.family for p in problems} == {name for name, family in FAMILIES.items() if family.weight}
    assert dimensions.min() == 1 and 30 < dimensions.max() <= 40
    assert 0.8 < np.mean((dimensions >= 2) & (dimensions <= 12)) < 0.9
    assert budgets.min() >= 10 and 5000 < budgets.max() <= 10_000
    assert 0.15 < np.mean(budgets < 60) < 0.25


def test_random_points_rarely_improve_on_f_best(problems):
    known = [p for p in problems if p.f_best is not None]
    is_improved = [any(p.true_fun(x) < p.f_best for x in sample_test_points(p)) for p in known]

    assert len(known) > 400 and np.mean(is_improved) < 0.02


def test_only_noisy_problems_change_between_calls(problems):
    for p in problems:
        if p.x_best is not None:
            assert (p.fun(p.x_best) != p.fun(p.x_best)) == ("noise" in p.modifiers)


def test_zero_lower_bounds_do_not_reveal_optimum(problems):
    known = [p for p in problems if p.x_best is not None and not p.bounds[:, 0].any()]
    relative_positions = np.array([np.median(p.x_best / p.bounds[:, 1]) for p in known])

    assert np.mean(relative_positions < 0.1) > 0.1 and np.mean(relative_positions > 0.3) > 0.3


@pytest.mark.parametrize("arguments", [{"family": "nope"}, {"d": 41}, {"family": "bbob_mixture", "d": 1}])
def test_generate_rejects_invalid_arguments(arguments):
    with pytest.raises(ValueError, match=r"unknown family|must be from"):
        generate(0, **arguments)
