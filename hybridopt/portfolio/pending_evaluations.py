"""The evaluations that an asynchronous search has requested and not yet received."""

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.core.async_request import AsyncRequest
from hybridopt.portfolio.context import Search, SolverContext


class PendingEvaluations[Tag]:
    """Points are in the variables' own coordinates. Each has a tag, which is returned with its result."""

    def __init__(self, context: SolverContext) -> None:
        self._context = context
        self._tags: dict[bytes, Tag] = {}  # by the bytes of the point
        self._requested_count = 0  # so many of the first points were in an earlier request

    def __len__(self) -> int:
        return len(self._tags)

    def __contains__(self, x: FloatArray) -> bool:
        return x.tobytes() in self._tags

    @property
    def tags(self) -> list[Tag]:
        return list(self._tags.values())

    @property
    def points(self) -> FloatArray:
        return np.frombuffer(b"".join(self._tags)).reshape(-1, self._context.space.variable_count)

    def add_point(self, x: FloatArray, tag: Tag) -> None:
        self._tags.setdefault(x.tobytes(), tag)

    def request_results(self) -> Search[list[tuple[Tag, int, float]]]:
        """Start the added points, and wait for any. Return the tag, index and value of each finished one."""
        keys, points, start = list(self._tags), self.points, self._requested_count
        request = AsyncRequest(points[start:], self._context.name, points[:start])
        values = yield request
        tags = [self._tags.pop(keys[i]) for i, index in enumerate(request.indices) if index is not None]
        self._requested_count = len(self._tags)
        return list(zip(tags, request.finished_indices, values.tolist(), strict=True))
