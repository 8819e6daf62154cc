"""The messages that a search sends to the engine."""

from collections.abc import Generator
from typing import Any, NamedTuple

from hybridopt._utils.typing import BoolArray, FloatArray


class EvaluationRequest(NamedTuple):
    """Points within the bounds, shape (n, variables). The reply is their indices in the archive."""

    points: FloatArray
    phase: str
    is_repeat: bool = False  # whether to evaluate a point again although the archive holds it


class DerivativeRequest(NamedTuple):
    """The reply is the `Derivatives` at an evaluated point. They cost none of the budget."""

    archive_index: int
    lengths: FloatArray  # the scale of each free variable, for differences of the constraints


class RankingRequest(NamedTuple):
    """A change to the order of the evaluations. There is no reply."""

    penalty_weights: FloatArray | None = None  # they must exceed the Lagrange multipliers
    #: An evaluation near the best one and its constraints' Jacobian by the free variables.
    linearization: tuple[int, FloatArray] | None = None
    resolved_axes: BoolArray | bool = True  # along which its difference step was shorter than |x|
    #: With it, each constraint's value where its small variables are 0; inf unless it exceeds its rounding.
    constraint_offsets: FloatArray | None = None
    preferred_index: int | None = None  # a feasible evaluation that replaces a best one of equal value


class EngineRequest(NamedTuple):
    """The reply is a new engine for the scheduler of a nested run."""

    scheduler: Any


class SearchBoundary:
    """The task is between two searches, so the scheduler's attributes determine its further requests."""


type Request = EvaluationRequest | DerivativeRequest | RankingRequest | EngineRequest
type Requests[Returned] = Generator[Request, Any, Returned]
type TaskRequests[Returned] = Generator[Request | SearchBoundary, Any, Returned]
