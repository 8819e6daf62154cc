"""Samples of generated and BBOB functions, labeled by `reference_measures`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import FloatArray
from hybridopt.features.sample import BatchFunction
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.problems import FAMILIES, generate
from hybridopt.problems.landscape import Landscape, sample_log_uniform, sample_points
from hybridopt.problems.modifiers import add_plateaus
from hybridopt.selectors.property_training.dataset import LabeledSample
from hybridopt.selectors.property_training.reference_measures import measure_properties

# BBOB is reserved for validation.
FAMILY_WEIGHTS = {
    name: family.weight for name, family in FAMILIES.items() if family.weight and name != "bbob_mixture"
}
DIMENSION_PERCENTAGES = {1: 4, 2: 30, 3: 22, 4: 12, 5: 14, 7: 7, 10: 8, 15: 2, 20: 1}
# The families alone have few plateaus.
QUANTIZATION_PROBABILITY = SATURATION_PROBABILITY = 0.07


def generate_measured_samples(count: int) -> Iterator[LabeledSample]:
    """Yield the first `count` generated samples whose values are finite and not constant."""
    return itertools.islice(filter(None, map(generate_measured_sample, itertools.count())), count)


@np.errstate(all="ignore")
def generate_measured_sample(seed: int) -> LabeledSample | None:
    """Generate and label the sample of a seed. Return None if its values are constant or not finite."""
    rng = np.random.default_rng([5, seed])
    family = _choose_weighted(rng, FAMILY_WEIGHTS)
    dimension = max(_choose_weighted(rng, DIMENSION_PERCENTAGES), FAMILIES[family].min_dimension)
    problem = generate(seed, family=family, d=dimension)
    landscape = Landscape(problem.true_fun, problem.bounds, problem.x_best)
    if rng.random() < QUANTIZATION_PROBABILITY:
        landscape = add_plateaus(rng, landscape)
    max_value = math.inf
    if rng.random() < SATURATION_PROBABILITY:
        values = [landscape.fun(x) for x in sample_points(rng, problem.bounds, 30)]
        max_value = float(np.quantile(values, rng.uniform(0.2, 1)))
    lower, upper = problem.bounds.T

    def evaluate(points: FloatArray) -> FloatArray:
        points = np.clip(lower + points * (upper - lower), lower, upper)
        return np.minimum(np.fromiter(map(landscape.fun, points), float), max_value)

    points_per_variable = 50 if rng.random() < 0.75 else sample_log_uniform(rng, 10, 400)
    X = sample_latin_hypercube(rng, int(np.clip(points_per_variable * dimension, 20, 2000)), dimension)
    y = evaluate(X)
    if not 0 < np.ptp(y) < math.inf:
        return None
    f_best = math.inf if problem.f_best is None else problem.f_best
    return LabeledSample(
        family, X, y, measure_properties(evaluate, dimension, rng, f_best).to_labels().tolist()
    )


def generate_measured_bbob_samples(
    instances: range, dimensions: Sequence[int], seed: int = 0
) -> Iterator[LabeledSample]:
    """Yield a sample of 50·d points per BBOB function, dimension and instance, in this order."""
    for f, dimension, instance in itertools.product(range(1, 25), dimensions, instances):
        evaluate, f_best = load_bbob_function(f, instance, dimension)
        rng = np.random.default_rng([6, f, dimension, instance, seed])
        X = sample_latin_hypercube(rng, 50 * dimension, dimension)
        labels = measure_properties(evaluate, dimension, rng, f_best).to_labels()
        yield LabeledSample(f"f{f}", X, evaluate(X), labels.tolist())


def load_bbob_function(function_id: int, instance: int, dimension: int) -> tuple[BatchFunction, float]:
    """Return a BBOB function, rescaled to the unit cube, and its minimum."""
    problem = import_optional("ioh", "bench").get_problem(function_id, instance, dimension)
    return lambda points: np.array(problem(10 * points - 5)), problem.optimum.y


def _choose_weighted[Key](rng: np.random.Generator, weights: Mapping[Key, float]) -> Key:
    probabilities = np.array(list(weights.values())) / sum(weights.values())
    return list(weights)[rng.choice(len(weights), p=probabilities)]
