"""The evidence for a run's solution."""

from dataclasses import dataclass
from typing import NamedTuple

from hybridopt.core.search_space import UserPoint


class LocalMinimum(NamedTuple):
    x: UserPoint
    fun: float


@dataclass(frozen=True)
class Verdict:
    """What a run has established about `x`. docs/results.md measures how reliable it is.

    Attributes
    ----------
    is_verified : bool
        Whether `x` has passed the test for a local minimum, which is independent of the solvers.
    is_converged : bool
        Whether `x` is verified, or a search of this run has converged there.
    search_count : int
        The independent searches that reached the value of `x`; at least 1.
    is_improving : bool or None
        Whether the run was still improving when it ended. None if `fun` is noisy.
    stagnant_count : int
        The evaluations since the last significant improvement.
    maximize : bool
    is_global : bool
        Whether every point of a finite space is known, so that `x` is the best of all.
    """

    is_verified: bool
    is_converged: bool
    search_count: int
    is_improving: bool | None
    stagnant_count: int
    maximize: bool = False
    is_global: bool = False

    def __str__(self) -> str:
        extremum = "maximum" if self.maximize else "minimum"
        if self.is_global:
            return f"x is a global {extremum}, since the value of every point is known."
        optimum = f"local {extremum}"
        if self.is_improving is None:
            return f"x is not verified as a {optimum}, since the function is noisy."
        if self.is_verified:
            status = f"x is a verified {optimum}."
        elif self.is_converged:
            status = f"A search converged at x, which is not verified as a {optimum}."
        else:
            status = f"x is not verified as a {optimum}, and no search is known to have converged there."
        searches = f"{self.search_count} independent searches reached this value."
        if self.search_count == 1:
            searches = "No second search has confirmed this value."
        if self.is_improving:
            progress = "The run was still improving."
        elif self.stagnant_count > 1:
            progress = f"The last {self.stagnant_count:,} evaluations found nothing better."
        else:
            progress = "The run was no longer improving."
        return f"{status}\n{searches} {progress}"
