"""Generated samples whose labels (funnel, multimodal, structured, separable) follow from their construction.

Each family draws a random function, and returns its values at the points X with the labels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from hybridopt._utils.typing import FloatArray
from hybridopt.numerics.sampling import sample_latin_hypercube
from hybridopt.problems.landscape import sample_log_uniform, sample_rotation
from hybridopt.problems.mpm2 import generate_multiple_peaks
from hybridopt.selectors.property_training.dataset import LabeledSample

type Labels = tuple[float, float, float, float]  # in the order of PROPERTIES


def _sample_peaks(rng: Generator, X: FloatArray, minimum_count: int) -> tuple[FloatArray, Labels]:
    funnel = minimum_count == 1 or rng.random() < 0.5
    y = generate_multiple_peaks(X.shape[1], minimum_count, "funnel" if funnel else "random", rng)(X)
    return np.asarray(y), (funnel, minimum_count > 1, funnel, False)


def _sample_many_peaks(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    return _sample_peaks(rng, X, 20 * int(rng.integers(1, 11)))


def _sample_few_peaks(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    return _sample_peaks(rng, X, 1 if rng.random() < 0.3 else int(rng.integers(5, 20)))


def _sample_bowl(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    """A unimodal function that may be ill-conditioned, asymmetric, curved, rotated or quantized."""
    y, _, separable = _sample_unimodal_term(rng, X)
    return y, (True, False, True, separable)


def _sample_rippled_bowl(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    """A unimodal function plus a periodic term."""
    y, Z, separable = _sample_unimodal_term(rng, X)
    oscillation, is_additive = _sample_periodic_term(rng, Z)
    amplitude = sample_log_uniform(rng, 0.05, 1.5)  # relative to the unimodal term's standard deviation
    if rng.random() < 0.25:  # the amplitude increases with the distance from the optimum
        oscillation, is_additive = oscillation * (y - y.min()) / y.std(), False
    return y / y.std() + amplitude * oscillation, (True, True, amplitude < 1, separable and is_additive)


def _sample_waves(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    """A periodic function without a trend."""
    is_rotated = rng.random() < 0.5
    y, is_additive = _sample_periodic_term(
        rng, X @ sample_rotation(rng, X.shape[1]) if is_rotated else X, min_frequency=2
    )
    return y, (False, True, False, is_additive and not is_rotated)


def _sample_several_bowls(rng: Generator, X: FloatArray) -> tuple[FloatArray, Labels]:
    """Basins of similar depth at space-filling positions."""
    d, basin_count = X.shape[1], int(rng.integers(3, 12))
    power, axis_ratio = rng.uniform(0.5, 2), sample_log_uniform(rng, 1, 10)
    distances = [
        np.linalg.norm(
            (X - center) @ sample_rotation(rng, d) * axis_ratio ** rng.uniform(-0.5, 0.5, d), axis=1
        )
        for center in 0.05 + 0.9 * sample_latin_hypercube(rng, basin_count, d)
    ]
    basins = np.array(distances) ** power + rng.uniform(0, 0.02, (basin_count, 1))
    y = basins.min(axis=0)
    if rng.random() < 0.6:  # scale each basin by its own factor
        weights = (y / basins) ** sample_log_uniform(rng, 2, 20)
        y = (
            sample_log_uniform(rng, 1, sample_log_uniform(rng, 2, 20), basin_count)
            @ (weights * basins)
            / weights.sum(axis=0)
        )
    if rng.random() < 0.4:
        y += y.std() * sample_log_uniform(rng, 0.05, 0.7) * _sample_periodic_term(rng, X)[0]
    return y, (False, True, False, False)


def _sample_unimodal_term(rng: Generator, X: FloatArray) -> tuple[FloatArray, FloatArray, bool]:
    """Return the values, the transformed coordinates, and whether the term is separable."""
    d = X.shape[1]
    max_offset = 0.45 if rng.random() < 0.9 else 3  # 3 can put the optimum outside the box
    Z: FloatArray = X - 0.5 - rng.uniform(-max_offset, max_offset, d) * min(1, rng.uniform(0, 3))
    is_rotated, is_curved = d > 1 and rng.random() < 0.55, d > 1 and rng.random() < 0.15
    if is_rotated:
        Z = Z @ sample_rotation(rng, d)
    if is_curved:
        Z[:, 1:] += rng.normal(0, 2) * Z[:, :-1] ** 2
    if rng.random() < 0.25:
        Z = np.where(Z > 0, Z * sample_log_uniform(rng, 0.2, 5, d), Z)
    if rng.random() < 0.4:  # a monotonic distortion, which adds no minimum
        Z = Z + rng.uniform(0, 0.7) * np.sin((rate := sample_log_uniform(rng, 3, 40)) * Z) / rate
    weights = (10 ** (6 * rng.random() ** 2)) ** (rng.random(d) ** sample_log_uniform(rng, 0.2, 5))
    powers = rng.choice([2.0, rng.uniform(1, 4)], p=[0.6, 0.4])
    steps = rng.uniform(8, 40)
    y = np.abs(np.round(Z * steps) / steps if rng.random() < 0.05 else Z) ** powers @ weights
    return y, Z, not (is_rotated or is_curved)


def _sample_periodic_term(rng: Generator, Z: FloatArray, min_frequency: float = 3) -> tuple[FloatArray, bool]:
    """Return a sum or product of cosines along the axes of Z, with variance 1, and whether it is a sum."""
    d = Z.shape[1]
    frequencies = sample_log_uniform(rng, min_frequency, 40) * sample_log_uniform(
        rng, 1, sample_log_uniform(rng, 1, 4), d
    )
    if rng.random() < 0.3:  # the wavelength changes across the box
        Z = np.expm1((rate := rng.uniform(-2, 2, d)) * Z) / rate
    harmonics = np.arange(1, rng.integers(2, 5))
    terms = np.sum([np.cos(2 * np.pi * (k * frequencies * Z + rng.random(d))) / k for k in harmonics], axis=0)
    is_additive = d == 1 or rng.random() < 0.7
    y = terms.sum(axis=1) if is_additive else (rng.choice([0, 2.5]) + terms).prod(axis=1)
    return y / y.std(), is_additive


# name -> (generator, probability)
FAMILIES = {
    "many_peaks": (_sample_many_peaks, 0.25),
    "few_peaks": (_sample_few_peaks, 0.08),
    "bowl": (_sample_bowl, 0.24),
    "rippled_bowl": (_sample_rippled_bowl, 0.19),
    "waves": (_sample_waves, 0.1),
    "several_bowls": (_sample_several_bowls, 0.14),
}
DIMENSION_PERCENTAGES = {1: 4, 2: 26, 3: 20, 4: 12, 5: 14, 7: 7, 10: 10, 15: 3, 20: 3, 40: 1}


def generate_sample(seed: int) -> LabeledSample:
    """Generate the training sample of a seed."""
    rng = np.random.default_rng([1, seed])
    family = str(rng.choice(list(FAMILIES), p=[probability for _, probability in FAMILIES.values()]))
    d = int(rng.choice(list(DIMENSION_PERCENTAGES), p=np.divide(list(DIMENSION_PERCENTAGES.values()), 100)))
    points_per_variable = (
        50 if rng.random() < 0.75 else sample_log_uniform(rng, 10, 200 if rng.random() < 0.8 else 1000)
    )
    X = sample_latin_hypercube(rng, int(np.clip(points_per_variable * d, 20, 2000 if d < 20 else 1000)), d)
    y, (funnel, multimodal, structured, separable) = FAMILIES[family][0](rng, X)
    if rng.random() < 0.3:  # an increasing transformation of y preserves the labels
        u = (y - y.min()) / np.ptp(y)
        y = (u + 0.01) ** sample_log_uniform(rng, 0.25, 4)
    return LabeledSample(family, X, y, (funnel, multimodal, structured, separable or d == 1))


def generate_peak_samples(count: int) -> Iterator[LabeledSample]:
    """Yield multiple-peaks samples as in the thesis: 2 to 5 variables and 20 to 200 minima."""
    for seed in range(count):
        rng, d = np.random.default_rng([2, seed]), 2 + seed % 4
        X = sample_latin_hypercube(rng, 50 * d, d)
        yield LabeledSample(f"d={d}", X, *_sample_many_peaks(rng, X))
