"""The choice of the point that a run returns."""

import math

from hybridopt.core.archive import Archive
from hybridopt.core.ranking import Ranking
from hybridopt.core.replicates import Estimate, ReplicateTable


def select_solution(archive: Archive, ranking: Ranking, replicates: ReplicateTable) -> Estimate:
    """Return the point with the best estimate from all evaluations. The archive must not be empty.

    Without noise that is the best evaluation. With noise it is the best mean of repeated evaluations, unless
    the best single evaluation is lower by more than the lowest of so many noise samples would be.
    """
    index = ranking.best_index or 0
    value, estimate = float(archive.raw_values[index]), replicates.best_estimate
    if estimate is None or value == -math.inf:
        return Estimate(index, value, 0.0)
    if replicates.count_confirmations(index) > 1:  # its unbiased estimate has competed for `best_estimate`
        return estimate
    deviation = replicates.estimate_noise_deviation(estimate.value)
    selection_bias = deviation * math.sqrt(2 * math.log(archive.count))
    is_better = value + selection_bias < estimate.value - estimate.standard_error
    return Estimate(index, value, deviation) if is_better else estimate
