"""Hyperparameter tuning of a selector's estimator with `hybridopt.minimize`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.api.minimize import minimize
from hybridopt.selectors.learner import Learner


def tune_hyperparameters(learner: Learner, compute_loss: Callable[[Learner], float]) -> Learner:
    """Evaluate `learner.tuning` configurations. Return `learner` itself unless one has a lower loss."""
    ranges = learner.tuning_ranges
    bounds = np.array(list(ranges.values()), dtype=float)
    integer_flags = [all(isinstance(bound, int) for bound in pair) for pair in ranges.values()]

    def decode_values(log_values: FloatArray) -> tuple[float, ...]:
        # Two significant digits: a smaller change is below the validation noise, but would cost a fit.
        values = np.clip([float(f"{value:.2g}") for value in np.exp(log_values)], *bounds.T).tolist()
        return tuple(
            round(v) if is_integer else v for v, is_integer in zip(values, integer_flags, strict=True)
        )

    def configure_learner(values: tuple[float, ...]) -> Learner:
        return replace(learner, params={**learner.params, **dict(zip(ranges, values, strict=True))})

    @cache
    def compute_cached_loss(values: tuple[float, ...]) -> float:
        return compute_loss(configure_learner(values))

    result = minimize(
        lambda x: compute_cached_loss(decode_values(x)), np.log(bounds), learner.tuning, rng=learner.seed
    )
    best_values = decode_values(result.x)
    is_improvement = compute_cached_loss(best_values) < compute_loss(learner)
    return configure_learner(best_values) if is_improvement else learner
