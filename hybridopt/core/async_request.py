"""The request of a search that continues as soon as any of its evaluations has finished."""

from typing import Self

from hybridopt._utils.typing import FloatArray
from hybridopt.core.requests import EvaluationRequest


class AsyncRequest(EvaluationRequest):
    """The reply is the indices of those `pending_points` and `points` that have finished: at least one.

    The other evaluations continue. To receive them, the search lists them in its next `pending_points`, so it
    can be paused, and resumed by another task.
    """

    pending_points: FloatArray
    indices: list[int | None]  # of `pending_points` and then `points`; the engine fills it as they finish

    def __new__(cls, points: FloatArray, phase: str, pending_points: FloatArray) -> Self:
        request = super().__new__(cls, points, phase)
        request.pending_points, request.indices = pending_points, []
        return request

    @property
    def finished_indices(self) -> list[int]:
        return [index for index in self.indices if index is not None]
