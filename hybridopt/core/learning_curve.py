"""The intermediate values of one trial, and the rule that prunes it.

Values are compared at rungs: rung k is step 2**k. They keep the sign that `fun` gave them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

#: The perturbed point of the test for noise. It is pruned at the first rung in use, whatever its value.
NOISE_TEST_PHASE = "noise"
EXTRAPOLATION_FACTOR = 0.3  # of the change since the previous rung, which favors a trial that still improves


class LearningCurve(NamedTuple):
    rung_values: tuple[float, ...] = ()
    step_count: int = 0
    is_pruned: bool = False

    @property
    def is_before_rung(self) -> bool:
        """Whether the next step is a rung."""
        return self.step_count + 1 == 2 ** len(self.rung_values)

    @property
    def values_by_step(self) -> dict[int, float]:
        return {2**rung: value for rung, value in enumerate(self.rung_values)}

    def compute_score(self, rung: int) -> float:
        """Return the extrapolated value by which trials are compared at a rung."""
        value = self.rung_values[rung]
        change = value - self.rung_values[max(rung - 1, 0)]
        return value + EXTRAPOLATION_FACTOR * change if math.isfinite(change) else value

    def compute_distance(self, other: LearningCurve) -> float:
        """Return the largest finite difference at the rungs that both curves have reached."""
        differences = [abs(a - b) for a, b in zip(self.rung_values, other.rung_values, strict=False)]
        return max(filter(math.isfinite, differences), default=0.0)


class PruningRule(NamedTuple):
    """Fixed when a trial is dispatched, so that a worker prunes without asking the engine."""

    thresholds: tuple[float, ...] = ()  # of the score by rung, as minimized; inf where nothing is pruned
    sign: float = 1.0

    def extend_curve(self, curve: LearningCurve, value: float) -> LearningCurve:
        """Return the curve with one more step. NaN is worse than any number."""
        if not curve.is_before_rung:
            return LearningCurve(curve.rung_values, curve.step_count + 1)
        rung = len(curve.rung_values)
        threshold = self.thresholds[rung] if rung < len(self.thresholds) else math.inf
        curve = LearningCurve((*curve.rung_values, value), curve.step_count + 1)
        is_pruned = threshold < math.inf and not self.sign * curve.compute_score(rung) <= threshold
        return curve._replace(is_pruned=is_pruned)


NO_PRUNING = PruningRule()


@dataclass(frozen=True)
class SteppedOutput:
    """The last output of a trial that had intermediate values."""

    output: object
    curve: LearningCurve


def create_curve(values: Iterable[float], is_pruned: bool) -> LearningCurve:
    """Return the curve of all the intermediate values of a trial that has ended."""
    curve = LearningCurve()
    for value in values:
        curve = NO_PRUNING.extend_curve(curve, value)
    return curve._replace(is_pruned=is_pruned)
