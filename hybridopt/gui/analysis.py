"""The job of the Landscape tab: the features of one sample."""

import math
from typing import NamedTuple

from hybridopt._utils.typing import FloatArray
from hybridopt.features import compute, describe, properties
from hybridopt.features.computation import FUNCTION_SETS, GRID_SETS, MAX_CELLS
from hybridopt.gui.deadline import Deadline
from hybridopt.gui.fields import check_value_count, parse_integer, split_tokens
from hybridopt.gui.samples import NamedSample, SampleSettings, create_sample

MAX_BLOCKS, MAX_AUTOMATIC_BLOCKS, POINTS_PER_CELL = 50, 20, 3


class FeatureSettings(NamedTuple):
    """The unparsed fields that select the features."""

    sets: tuple[str, ...]
    blocks: str = ""
    normalize: bool = False


class AnalysisSettings(NamedTuple):
    sample: SampleSettings
    features: FeatureSettings


class Analysis(NamedTuple):
    sample: NamedSample
    blocks: list[int] | None
    features: dict[str, float]
    warnings: list[str]
    landscape: str = ""


def analyze_problem(settings: AnalysisSettings, deadline: Deadline) -> Analysis:
    """Compute the features of the sample, and describe its landscape."""
    sample = create_sample(settings.sample)
    analysis = compute_sample_features(sample, settings.features, deadline)
    return analysis._replace(landscape=describe(sample.X, sample.y))


def compute_sample_features(sample: NamedSample, settings: FeatureSettings, deadline: Deadline) -> Analysis:
    """Compute the selected sets that apply to the sample, with a warning for the others."""

    def evaluate_before_deadline(points: FloatArray) -> FloatArray:
        assert sample.problem is not None
        deadline.raise_if_expired()
        return sample.problem.fun(points)

    sets, warnings = list(settings.sets), []
    blocks = _parse_blocks(settings.blocks, *sample.X.shape)
    for group, is_available, requirement in (
        (GRID_SETS, blocks is not None, "more points, or a value in Blocks"),
        (FUNCTION_SETS, sample.problem is not None, "a function"),
    ):
        if not is_available and (skipped_sets := [name for name in sets if name in group]):
            warnings.append(f"Skipped {', '.join(skipped_sets)}: these sets require {requirement}.")
            sets = [name for name in sets if name not in group]
    features = compute(
        sample.X,
        sample.y,
        sets=sets,
        bounds=sample.bounds,
        blocks=blocks,
        fun=evaluate_before_deadline if sample.problem else None,
        rng=sample.seed,
        normalize=settings.normalize,
        vectorized=True,
    )
    return Analysis(sample, blocks, properties(sample.X, sample.y) | features, warnings)


def _parse_blocks(text: str, point_count: int, dimension: int) -> list[int] | None:
    """Return the block counts, or None if `text` is empty and two blocks per variable are too many."""
    if not (tokens := split_tokens(text)):
        count = int((point_count / POINTS_PER_CELL) ** (1 / dimension) + 1e-9)
        return [min(count, MAX_AUTOMATIC_BLOCKS)] if count >= 2 else None
    blocks = [parse_integer(token, "Blocks", 1, MAX_BLOCKS) for token in tokens]
    check_value_count(len(blocks), "Blocks", dimension)
    if (cell_count := math.prod(blocks * (dimension // len(blocks)))) > MAX_CELLS:
        raise ValueError(f"Blocks gives {cell_count:.3g} cells, over the limit of {MAX_CELLS:,}")
    return blocks
