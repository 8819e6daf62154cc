"""The operators of a multi-objective run, and the choice between them by their recent gains."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.core.requests import Requests
from hybridopt.multiobjective import trust_regions, variation
from hybridopt.multiobjective.front_state import BatchEvaluation, FrontState
from hybridopt.multiobjective.interpolation import interpolate_neighbors
from hybridopt.multiobjective.model_search import ModelOperator

MIN_SHARE = 0.05  # of each operator, relative to the sum of the rewards
REWARD_RATE, BASELINE_RATE, GAIN_RATE = 0.08, 0.05, 0.1  # of the exponential moving averages
EXPLORATION_PROBABILITIES = (0.2, 0.65)  # while the front gains much, and little
EXPLORATION_RAMP_COUNT = 500  # evaluations over which the lower probability rises from 0
EXPLORATION_PRIOR = 0.1  # after n evaluations, exploring is taken to gain this / n per evaluation
MAX_COUNTED_GAIN = 0.1


class Operator(NamedTuple):
    name: str  # the phase of its points
    #: Called with the batch size. It returns the indices of all its evaluations.
    run: Callable[[FrontState, int, BatchEvaluation], Requests[IntArray]]
    has_model: bool
    exploration_weight: float


def create_operator(
    name: str, propose_points: Callable[[FrontState, int], FloatArray], exploration_weight: float
) -> Operator:
    """Return an operator that evaluates a single batch."""
    return Operator(
        name,
        lambda state, point_count, evaluate: evaluate(propose_points(state, point_count)),
        isinstance(propose_points, ModelOperator),
        exploration_weight,
    )


class OperatorSelection:
    """Probability matching (Thierens 2005), mixed with exploration as the front's gains diminish.

    Filling the gaps of a local front always gains a little, so rewards alone would never leave it.
    """

    def __init__(self) -> None:
        self.mutation = create_operator("mutation", variation.mutate_coordinates, 1.0)
        self._operators = [
            create_operator("local", ModelOperator(trust_regions.select_local_region), 0.0),
            create_operator("wide", ModelOperator(trust_regions.select_wide_region), 0.0),
            create_operator("coarse", ModelOperator(trust_regions.select_coarse_region), 1.0),
            create_operator("niche", ModelOperator(trust_regions.select_niche_region), 1.0),
            self.mutation,
            create_operator("crossover", variation.cross_points, 0.3),
            Operator("interpolation", interpolate_neighbors, False, 0.0),
            create_operator("extreme", ModelOperator(trust_regions.select_extreme_region), 0.1),
        ]
        self._rewards = np.array([1.0 if operator.has_model else 0.1 for operator in self._operators])
        self._exploration_weights = np.array([operator.exploration_weight for operator in self._operators])
        self._baseline = 0.0  # the mean square root of all operators' gains
        self._mean_gain = MAX_COUNTED_GAIN / 2

    def select_operator(self, rng: np.random.Generator, evaluation_count: int) -> Operator:
        exploration_gain = EXPLORATION_PRIOR / evaluation_count
        shares = self._rewards + MIN_SHARE * self._rewards.sum() + 1e-12
        low, high = EXPLORATION_PROBABILITIES
        low *= min(evaluation_count / EXPLORATION_RAMP_COUNT, 1.0)
        if rng.random() < low + (high - low) * exploration_gain / (exploration_gain + self._mean_gain):
            shares = self._exploration_weights
        limits = shares.cumsum()
        return self._operators[limits.searchsorted(rng.random() * limits[-1], side="right")]

    def add_gains(self, operator: Operator, gains: FloatArray) -> None:
        """Reward an operator for a batch, relative to the gains that are usual at this stage."""
        gains = np.minimum(gains, 1e6)
        score = float(np.sqrt(gains).sum()) / gains.size
        self._baseline += BASELINE_RATE * (score - self._baseline)
        position = self._operators.index(operator)
        self._rewards[position] += REWARD_RATE * (
            (score and score / self._baseline) - self._rewards[position]
        )
        self._mean_gain += GAIN_RATE * (
            min(float(gains.sum()) / gains.size, MAX_COUNTED_GAIN) - self._mean_gain
        )
