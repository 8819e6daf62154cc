"""Allocators, which set each arm's weight and so choose the arm of the next search."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Protocol

from hybridopt._models.selector import Selector
from hybridopt.portfolio.registry import MEMBERS
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.arms import get_default_weights, get_solver_name
from hybridopt.scheduling.state_features import CONSTRAINT_FEATURE, NOISE_FEATURE

PRETRAINED_SELECTOR_PATH = Path(__file__).parents[1] / "_models" / "pretrained_selector.npz"
FALLBACK_ARM = "cma"  # applicable to every problem
FUNNEL_ARM = "funnel"

# Set by sweeps on generated problems.
FUNNEL_DELAY, FUNNEL_SHARE = 400, 0.1  # evaluations per variable, and the fraction of those after them
FUNNEL_STAGNATION = 120  # evaluations per variable since the best point, so that no progress is interrupted
COST_WEIGHT_EXPONENT = 6.0  # an arm's weight falls with this power of its predicted cost
PRIOR_COST = 30  # evaluations per variable that are added to every arm's discounted cost
MAX_OUT_OF_RANGE_FRACTION = 0.25  # of the features; above it, the selector's prediction is not used
#: Growth of the evaluation count between predictions, which cost a short search's time.
RESELECTION_FACTOR = 1.15

type SelectorLike = Selector | str | PathLike[str]


class AllocationInput(NamedTuple):
    state: SearchState
    discounted_costs: Mapping[str, float]  # evaluations per variable by arm, halved at each improvement
    is_applicable: Callable[[str], bool]
    compute_features: Callable[[], dict[str, float]]


class Allocator(Protocol):
    def select_arm(self, inputs: AllocationInput) -> str: ...

    def explain_choice(self, arm: str, inputs: AllocationInput) -> str:
        """Return the reason for the latest choice."""


class FixedWeightAllocator:
    """Selects the applicable arm with the lowest ratio of discounted cost to weight."""

    def __init__(self, weights: Mapping[str, float], reason: str) -> None:
        self.weights, self._reason = weights, reason

    def select_arm(self, inputs: AllocationInput) -> str:
        return min(
            filter(inputs.is_applicable, self.weights),
            key=lambda arm: (inputs.discounted_costs.get(arm, 0.0) + PRIOR_COST) / self.weights[arm],
            default=FALLBACK_ARM,
        )

    def explain_choice(self, arm: str, inputs: AllocationInput) -> str:
        return self._reason


class SingleSolverAllocator:
    """Selects the solver that the user named, whether or not it suits the problem."""

    def __init__(self, solver_name: str) -> None:
        self._solver_name = solver_name

    def select_arm(self, inputs: AllocationInput) -> str:
        return self._solver_name

    def explain_choice(self, arm: str, inputs: AllocationInput) -> str:
        return "as requested"


class SelectorAllocator:
    """Takes the weights from a selector's predicted costs. `None` stands for the pretrained selector."""

    def __init__(self, selector: Selector | None = None) -> None:
        self._selector = selector
        self._allocator = FixedWeightAllocator({}, "")
        self._predicted_costs: dict[str, float] = {}  # logarithms; empty while the weights are the default
        self._next_selection_count = 0.0

    def select_arm(self, inputs: AllocationInput) -> str:
        if self._selector is None and self._next_selection_count and _is_funnel_search_due(inputs):
            return FUNNEL_ARM  # never the first choice, and never beside the user's selector
        dispatched_count = inputs.state.counters.dispatched_count
        if dispatched_count >= self._next_selection_count:
            self._next_selection_count = RESELECTION_FACTOR * dispatched_count
            self._allocator = self._update_weights(inputs)
        return self._allocator.select_arm(inputs)

    def explain_choice(self, arm: str, inputs: AllocationInput) -> str:
        costs = {name: cost for name, cost in self._predicted_costs.items() if inputs.is_applicable(name)}
        if arm not in costs:
            return self._allocator.explain_choice(arm, inputs)
        if costs[arm] > min(costs.values()):
            cheapest_arm = min(costs, key=costs.__getitem__)
            rival = get_solver_name(cheapest_arm)
            if rival == get_solver_name(arm):
                rival = "its variant on the other transform"
            ratio = math.exp(costs[arm] - costs[cheapest_arm])
            return (
                f"it has the higher prior weight, although the selector predicts {ratio:.2f} times the "
                f"evaluations of {rival}"
            )
        features = inputs.compute_features()
        names = [name for name in self._get_selector().reasons(features, arm, 6) if name in features][:2]
        grounds = f", mainly for {' and '.join(names)}" if names else ""
        return f"the selector expects it to need the fewest evaluations{grounds}"

    def _get_selector(self) -> Selector:
        return self._selector or load_pretrained_selector()

    def _update_weights(self, inputs: AllocationInput) -> FixedWeightAllocator:
        self._predicted_costs = {}
        selector, has_constraints = self._get_selector(), inputs.state.problem.has_constraints
        default_weights = get_default_weights(has_constraints=has_constraints)
        if has_constraints and CONSTRAINT_FEATURE not in selector.features:
            return _create_fallback(default_weights, "the selector was not trained with constraints")
        if inputs.state.is_noisy and NOISE_FEATURE not in selector.features:
            return _create_fallback(default_weights, "the selector was not trained with noise")
        features = inputs.compute_features()
        if selector.novelty(features) > MAX_OUT_OF_RANGE_FRACTION:
            cause = "the features lie outside the selector's training range"
            return _create_fallback(get_default_weights(selector.algorithms, has_constraints), cause)
        self._predicted_costs = dict(
            zip(selector.algorithms, selector.scores(features).tolist(), strict=True)
        )
        weights = compute_weights(self._predicted_costs, has_constraints)
        return _create_fallback(weights, "none of the selector's solvers is applicable")


def _is_funnel_search_due(inputs: AllocationInput) -> bool:
    """It gains on few problems, but much, and its first round shows where. So it gets a fixed, late share."""
    state, d = inputs.state, max(inputs.state.space.dimension, 1)
    late_count = state.counters.dispatched_count / d - FUNNEL_DELAY
    return (
        inputs.discounted_costs.get(FUNNEL_ARM, 0.0) < FUNNEL_SHARE * late_count
        and state.archive.count - state.best_index > FUNNEL_STAGNATION * d
        and inputs.is_applicable(FUNNEL_ARM)
    )


def compute_weights(log_costs: Mapping[str, float], has_constraints: bool = False) -> dict[str, float]:
    """Return weights for predicted costs, tempered by the square roots of the default weights."""
    min_cost, default_weights = min(log_costs.values()), get_default_weights(log_costs, has_constraints)
    return {
        arm: math.exp(-COST_WEIGHT_EXPONENT * min(cost - min_cost, 50.0)) * math.sqrt(default_weights[arm])
        for arm, cost in log_costs.items()
    }


def create_allocator(solver: str, selector: SelectorLike | None) -> Allocator:
    """Validate the arguments `solver` and `selector` of `minimize`."""
    if not isinstance(solver, str) or (solver != "auto" and solver not in MEMBERS):
        raise ValueError(f"unknown solver {solver!r}; choose from {', '.join(map(repr, ['auto', *MEMBERS]))}")
    loaded_selector = None if selector is None else load_selector(selector)
    return SelectorAllocator(loaded_selector) if solver == "auto" else SingleSolverAllocator(solver)


def load_selector(selector: SelectorLike) -> Selector:
    selector = selector if isinstance(selector, Selector) else Selector.load(selector)
    if unknown_arms := [arm for arm in selector.algorithms if get_solver_name(arm) not in MEMBERS]:
        raise ValueError(
            f"the selector chooses among {unknown_arms}, which are not in hybridopt.portfolio.MEMBERS. "
            "Add your solvers there first."
        )
    return selector


@cache
def load_pretrained_selector() -> Selector:
    return load_selector(PRETRAINED_SELECTOR_PATH)


def _create_fallback(weights: Mapping[str, float], cause: str) -> FixedWeightAllocator:
    return FixedWeightAllocator(weights, f"the solvers run at their default weights, since {cause}")
