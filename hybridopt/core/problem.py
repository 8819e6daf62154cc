"""The description of an optimization problem, without its callables."""

from dataclasses import dataclass
from typing import Literal

from hybridopt.core.loss import ResidualLoss
from hybridopt.core.objective_set import ObjectiveSet
from hybridopt.core.search_space import SearchSpace


@dataclass(frozen=True)
class Problem:
    space: SearchSpace
    maximize: bool = False
    has_constraints: bool = False  # whether any constraint has a finite limit
    gradient_source: Literal["jac", "fun"] | None = None  # the callable that returns the gradient
    loss: ResidualLoss | None = None  # given if `fun` returns residuals
    objectives: ObjectiveSet | None = None  # given if `fun` returns several values; `maximize` is then False
    constraint_limits: str = ""  # of all constraints, as text

    @property
    def sign(self) -> float:
        """The factor between the user's values and the values that are minimized."""
        return -1.0 if self.maximize else 1.0
