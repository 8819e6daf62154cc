"""The outcome of one call of the objective, or of its derivatives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hybridopt._utils.typing import FloatArray
from hybridopt.core.learning_curve import LearningCurve

#: JSON-compatible facts about a failed evaluation, such as an exit status. "timeout" holds seconds.
type FailureDetails = Mapping[str, object]


class Evaluation(NamedTuple):
    """The value is to be minimized. NaN or +inf marks a failed point."""

    value: float
    constraints: FloatArray | None = None  # each is satisfied where it is <= 0; an equality is two entries
    gradient: FloatArray | None = None
    failure: FailureDetails | None = None
    residuals: FloatArray | None = None  # of a least-squares problem, whose value is their loss
    residual_jacobian: FloatArray | None = None
    #: Of several objectives, each to be minimized. The value is the first, or NaN unless all are finite.
    objectives: FloatArray | None = None
    curve: LearningCurve | None = None  # if `fun` gave intermediate values. A pruned trial's value is NaN.


class Derivatives(NamedTuple):
    """Derivatives by all variables. NaN marks an entry that solvers must estimate by differences."""

    gradient: FloatArray
    jacobian: FloatArray | None = None  # of the constraints
    residual_jacobian: FloatArray | None = None  # if it is given, the engine derives the gradient from it


@dataclass(frozen=True)
class Failure:
    """Returned by `fun` for a failed point whose details belong in the history and the checkpoint."""

    details: FailureDetails


FAILED_EVALUATION = Evaluation(math.nan)
