"""The evaluations from which a result's model is fitted."""

from typing import NamedTuple

from hybridopt._utils.typing import BoolArray, FloatArray
from hybridopt.core.search_region import SearchRegion


class EvaluatedSample(NamedTuple):
    region: SearchRegion  # the box that the run searched last
    x: FloatArray  # a row per evaluation, in vector form
    values: FloatArray  # as `fun` returned them; not finite for a failed point, an estimate for a pruned one
    is_pruned: BoolArray
    is_feasible: BoolArray
    best_index: int
    best_value: float  # the result's `fun`, which is a mean if the function is noisy
    maximize: bool
