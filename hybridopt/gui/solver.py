"""The jobs of the Solver tab: the selector's recommendation, and a run of `minimize`."""

from typing import NamedTuple

from hybridopt import Result, minimize
from hybridopt.api.recommendation import recommend
from hybridopt.gui.deadline import TIMEOUT, Deadline
from hybridopt.gui.explanation import explain_choice
from hybridopt.gui.fields import parse_integer
from hybridopt.gui.samples import NamedSample, SampleSettings, create_sample

MAX_BUDGET = 100_000


class SolverSettings(NamedTuple):
    sample: SampleSettings
    budget: float | None

    def parse_budget(self) -> int:
        return parse_integer(self.budget, "Solver's budget", 1, MAX_BUDGET)


class Recommendation(NamedTuple):
    sample: NamedSample
    explanation: str


class Solution(NamedTuple):
    sample: NamedSample
    result: Result


def recommend_solver(settings: SolverSettings, deadline: Deadline) -> Recommendation:
    """Return the selector's choice for the sample."""
    sample = create_sample(settings.sample)
    solver, reason = recommend(sample.X, sample.y, sample.bounds, settings.parse_budget() + len(sample.y))
    return Recommendation(sample, explain_choice(solver, reason))


def solve_problem(settings: SolverSettings, deadline: Deadline) -> Solution:
    """Minimize the function, with the sample as earlier results."""
    sample = create_sample(settings.sample)
    if (problem := sample.problem) is None:
        raise ValueError("an uploaded sample has no function to minimize")
    result = minimize(
        lambda x: problem.fun(x[None])[0],
        problem.bounds,
        settings.parse_budget(),
        evaluated=(sample.X, sample.y),
        max_time=TIMEOUT,
        callback=lambda _: deadline.is_cancelled,
        rng=sample.seed,
    )
    return Solution(sample, result)
