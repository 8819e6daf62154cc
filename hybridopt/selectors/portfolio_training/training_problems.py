"""The problems on which the pretrained selector is trained and validated, by seed."""

import numpy as np
from scipy.optimize import NonlinearConstraint

from hybridopt.problems import GeneratedProblem, generate
from hybridopt.problems.landscape import Landscape
from hybridopt.problems.modifiers import add_noise
from hybridopt.problems.variants import generate_constraints, generate_integer_grid
from hybridopt.selectors.portfolio_training.forkable_run import TrainingProblem

FAMILY_CYCLE = "hybrid", "composition", "hybrid", "composition", "piecewise", *[None] * 20  # None: at random
PLAIN, CONSTRAINTS, INTEGERS, BOTH, NOISE = (
    "plain",
    "constraints",
    "integers",
    "constraints and integers",
    "noise",
)
FIRST_VARIANT_SEED = 3500  # from it on, the problems follow the next cycle
VARIANT_CYCLE = CONSTRAINTS, INTEGERS, NOISE, CONSTRAINTS, BOTH, NOISE, INTEGERS


def generate_base_problem(seed: int) -> GeneratedProblem:
    return generate(seed, family=FAMILY_CYCLE[seed % len(FAMILY_CYCLE)])


def get_variant(seed: int) -> str:
    return VARIANT_CYCLE[seed % len(VARIANT_CYCLE)] if seed >= FIRST_VARIANT_SEED else PLAIN


@np.errstate(all="ignore")
def create_training_problem(seed: int) -> TrainingProblem:
    """Return the base problem with the additions of its variant."""
    base, variant, rng = generate_base_problem(seed), get_variant(seed), np.random.default_rng([seed, 4])
    if variant == PLAIN:
        return TrainingProblem(base.fun, base.bounds, base.budget, base.f_best)
    if variant == NOISE:
        fun = add_noise(rng, Landscape(base.true_fun, base.bounds, base.x_best))
        return TrainingProblem(fun, base.bounds, base.budget, base.f_best, true_fun=base.true_fun)
    problem, grid = TrainingProblem(base.true_fun, base.bounds, base.budget), None
    if variant in (INTEGERS, BOTH):
        grid = generate_integer_grid(rng, base.bounds)
        problem = problem._replace(
            fun=lambda x: base.true_fun(grid(x)), bounds=grid.bounds, integrality=grid.integrality
        )
    if variant in (CONSTRAINTS, BOTH):
        constraints = generate_constraints(rng, base.bounds)
        constraint = NonlinearConstraint(lambda x: constraints(grid(x) if grid else x), -np.inf, 0)
        problem = problem._replace(constraints=constraint)
    return problem
