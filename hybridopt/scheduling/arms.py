"""Arms, which are solvers on one of two transforms, and the records of their searches."""

from collections.abc import Iterable
from typing import NamedTuple

from hybridopt.portfolio.base import SolverSpec
from hybridopt.portfolio.registry import MEMBERS, get_solver_spec

#: On a solver's name: it runs on the transform that the design did not choose.
OTHER_TRANSFORM_SUFFIX = ":other"


class SearchRecord(NamedTuple):
    """One finished search, or one time slice of a paused search."""

    arm: str
    evaluation_count: int
    best_index: int | None
    is_improvement: bool  # whether it significantly improved on all evaluations before it
    search_id: int | None = None  # if its start was independent of the best point; shared by its time slices


def get_solver_name(arm: str) -> str:
    return arm.removesuffix(OTHER_TRANSFORM_SUFFIX)


def get_arm_spec(arm: str) -> SolverSpec:
    return get_solver_spec(get_solver_name(arm))


def get_default_weights(added_arms: Iterable[str] = (), has_constraints: bool = False) -> dict[str, float]:
    """Return the weights of the solvers' specs, and 1 for each of `added_arms` that has none."""
    specs = {name: get_solver_spec(name) for name in MEMBERS}
    weights = {
        name: spec.constrained_weight if has_constraints else spec.default_weight
        for name, spec in specs.items()
    }
    weights |= {name + OTHER_TRANSFORM_SUFFIX: spec.other_transform_weight for name, spec in specs.items()}
    return dict.fromkeys(added_arms, 1.0) | {arm: weight for arm, weight in weights.items() if weight}
