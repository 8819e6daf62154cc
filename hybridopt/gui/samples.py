"""The evaluated sample of the problem on the page: drawn from a function, or read from an upload."""

from typing import NamedTuple

import numpy as np

from hybridopt._utils.typing import FloatArray
from hybridopt.features import draw
from hybridopt.gui.fields import parse_integer
from hybridopt.gui.problems import CatalogSource, FormulaSource, Problem, format_bounds
from hybridopt.gui.upload import MAX_POINTS, UploadSource, read_upload

MIN_DRAWN_POINTS, MAX_SEED = 10, 10**9


class SampleSettings(NamedTuple):
    """The unparsed fields that determine the sample."""

    source: CatalogSource | FormulaSource | UploadSource
    point_count: float | None = None
    design: str = "lhs"
    seed: float | None = 0


class NamedSample(NamedTuple):
    name: str
    description: str  # the bounds and the design, or how the file was read
    X: FloatArray
    y: FloatArray
    variable_names: list[str]
    objective_name: str
    seed: int
    problem: Problem | None = None  # None for an upload

    @property
    def bounds(self) -> FloatArray | None:
        return self.problem.bounds if self.problem else None


def create_sample(settings: SampleSettings) -> NamedSample:
    """Draw and evaluate the sample, or read it. The same settings give the same sample."""
    source, seed = settings.source, parse_integer(settings.seed, "Seed", 0, MAX_SEED)
    if isinstance(source, UploadSource):
        return NamedSample(*read_upload(source), seed)
    problem = source.create_problem()
    X = draw(problem.bounds, parse_point_count(settings.point_count), settings.design, seed)
    y = problem.fun(X)
    names = [f"x{number}" for number in range(1, X.shape[1] + 1)]
    if (failed_indices := np.flatnonzero(~np.isfinite(y))).size:
        point = ", ".join(
            f"{name} = {value:.6g}" for name, value in zip(names, X[failed_indices[0]], strict=True)
        )
        raise ValueError(
            f"{problem.name} is not finite at {failed_indices.size} of {len(X)} points, such as {point}. "
            "Enter bounds within which it is defined."
        )
    design = "Latin hypercube" if settings.design == "lhs" else "uniform sample"
    description = f"{format_bounds(problem.bounds)}; {design} of {len(X):,} points, seed {seed}"
    return NamedSample(problem.name, description, X, y, names, "f", seed, problem)


def parse_point_count(value: float | None) -> int | None:
    """Return the field Points, or None for the default of 50 points per variable."""
    return None if value is None else parse_integer(value, "Points", MIN_DRAWN_POINTS, MAX_POINTS)
