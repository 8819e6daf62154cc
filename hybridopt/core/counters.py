"""The evaluation counts of a run."""

from dataclasses import dataclass


@dataclass(slots=True)
class RunCounters:
    """Only the engine writes to it."""

    budget: int
    dispatched_count: int = 0  # trials handed out, which are charged to the budget
    evaluation_count: int = 0  # of those, the completed ones
    request_count: int = 0  # batches of points that searches have requested
    gradient_count: int = 0  # calls of `jac`
    worker_count: int = 1  # evaluations that can run concurrently

    @property
    def remaining_budget(self) -> int:
        return self.budget - self.dispatched_count

    @property
    def pending_count(self) -> int:
        return self.dispatched_count - self.evaluation_count
