"""Labeled samples of published benchmark functions, for validation only. They need the `bench` extra."""

from collections.abc import Iterator

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.selectors.property_training.dataset import LabeledSample

# COCO's groups define separable (f1 to f5), multimodal (f3, f4, f15 to f24) and weak structure (f20 to f24).
# The funnels are model-labelled from the definitions: f16 and f23 are periodic without a trend, f21 and f22
# have peaks at random positions, and f24 has two funnels.
NON_FUNNEL_FUNCTIONS = (16, 21, 22, 23, 24)


def generate_bbob_samples(instances: range) -> Iterator[LabeledSample]:
    """Yield a sample of 50·d points per BBOB function, instance and dimension 2, 3, 5 and 10."""
    ioh = import_optional("ioh", "bench")
    for f in range(1, 25):
        labels = (f not in NON_FUNNEL_FUNCTIONS, f in (3, 4) or f >= 15, f < 20, f <= 5)
        for d in (2, 3, 5, 10):
            for instance in instances:
                X = sample_latin_hypercube(np.random.default_rng([3, f, d, instance]), 50 * d, d)
                yield LabeledSample(f"f{f}", X, np.array(ioh.get_problem(f, instance, d)(10 * X - 5)), labels)


def generate_niching_samples(repeats: range) -> Iterator[LabeledSample]:
    """Yield samples of the CEC 2013 niching problems with at least four global optima, hence no funnels."""
    ioh = import_optional("ioh", "bench")
    for f in range(1101, 1121):
        problem = ioh.get_problem(f, 1, 2, ioh.ProblemClass.CEC2013)
        d, lower, upper = problem.meta_data.n_variables, problem.bounds.lb, problem.bounds.ub
        for repeat in repeats if len(problem.optima) >= 4 else ():
            X = sample_latin_hypercube(np.random.default_rng([4, f, repeat]), 50 * d, d)
            y = -np.array(problem(lower + X * (upper - lower)))
            yield LabeledSample(f"F{f - 1100}", X, y, (False, True, np.nan, np.nan))
