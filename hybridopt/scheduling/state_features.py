"""The features that a selector reads. None depends on the offset or scale of f, or on the units of x.

The names are stored in selector files, which treat an unknown name as a missing value: do not change them.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist

from hybridopt._utils.typing import IntArray
from hybridopt.features import SOLVER_SETS, compute
from hybridopt.features.high_level import properties
from hybridopt.portfolio.context import SolverContext
from hybridopt.portfolio.local.quasi_newton import QuasiNewtonSearch
from hybridopt.portfolio.search_state import SearchState
from hybridopt.scheduling.arms import SearchRecord, get_solver_name
from hybridopt.scheduling.initial_design import DESIGN_PHASE, InitialDesign

MAX_POINT_COUNT = 1000
RECENT_SEARCH_COUNT = 30
#: Only a problem of that kind has these, so a selector without them has not seen such a problem.
CONSTRAINT_FEATURE, NOISE_FEATURE = "constraints.feasible", "noise.level"
ACTIVE_TOLERANCE = 1e-6  # relative to a constraint's range over the sample


def compute_landscape_features(state: SearchState, design: InitialDesign) -> dict[str, float]:
    """Return the ELA features of the design, and its relation to the best point of the probe."""
    context = SolverContext(state, DESIGN_PHASE, design.transform)
    indices = np.unique(context.sample)[-MAX_POINT_COUNT:]
    y = context.values(indices)
    is_valid = y < np.inf
    features = {
        "dimension": float(context.d),
        "design.logarithmic": float(design.transform.is_transformed.mean()),
        "design.log_advantage": float(design.log_advantage),
        "design.failed": float(1 - is_valid.mean()) if is_valid.size else math.nan,
    }
    features |= _compute_problem_features(state, indices[is_valid])
    if is_valid.sum() < 4 or not np.ptp(y[is_valid]) > 0:
        return features
    X, y = context.points(indices[is_valid]), y[is_valid]
    ela_features = compute(X, (y - y.min()) / np.ptp(y), sets=SOLVER_SETS, rng=state.rng)
    features |= {name: value for name, value in ela_features.items() if ".costs_" not in name}
    features |= properties(X, y, ela_features)
    order, best_point = np.argsort(y), context.points(context.best)
    ranks, spread = np.argsort(order) / y.size, _compute_value_spread(state)
    distances = np.linalg.norm(X - best_point, axis=1)
    elite_mean = X[order[: 1 + y.size // 10]].mean(axis=0)
    return features | {
        "design.ties": 1 - np.unique(y).size / y.size,
        "design.decades": float(np.log10(np.ptp(y) / spread)),
        "design.best_lead": float(np.log10((y.min() - context.lowest) / spread + 1e-6)),
        "design.best_distance_cor": float(np.corrcoef(distances, ranks)[0, 1]),
        "design.best_to_elite": float(np.linalg.norm(elite_mean - best_point) / distances.mean()),
        "design.best_on_edge": float(np.mean(np.abs(best_point - 0.5) > 0.499)),
    }


def _compute_problem_features(state: SearchState, indices: IntArray) -> dict[str, float]:
    """Describe the constraints, the integers and the noise, if any, from these points of the design."""
    space, archive, features = state.space, state.archive, {}
    if state.problem.has_constraints and indices.size:
        margins = ACTIVE_TOLERANCE * np.ptp(archive.constraints[indices], axis=0)
        features[CONSTRAINT_FEATURE] = float(state.ranking.is_feasible(indices).mean())
        features["constraints.active"] = (
            np.count_nonzero(archive.constraints[state.best_index] > -margins) / space.dimension
        )
    if space.is_discrete.any():
        features["integers.fraction"] = float(space.is_discrete.mean())
        value_counts = (space.high - space.low + 1)[space.free_indices][space.is_discrete]
        features["integers.values"] = math.log10(np.median(value_counts))
    if state.is_noisy:
        features[NOISE_FEATURE] = math.log10(state.noise_level / _compute_value_spread(state) + 1e-12)
    return features


def compute_basin_features(state: SearchState, descent: QuasiNewtonSearch) -> dict[str, float]:
    """Compare the probe's first steps with the design, to tell a local ripple from the global trend."""
    context = SolverContext(state, DESIGN_PHASE)
    indices = context.sample[:200]
    indices = indices[context.values(indices) < np.inf]
    if indices.size < 4 or len(descent.trajectory) < 2:
        return {}
    X, y = context.points(indices), context.values(indices) / descent.value_scale
    u, f, g = map(np.array, zip(*descent.trajectory, strict=True))
    # The slopes from points about as good as the start to their nearest neighbours.
    similar = np.argsort(np.abs(y - f[0]))[: max(4, y.size // 4)]
    distances = cdist(X[similar], X)
    global_slopes = np.abs(y[distances.argsort(axis=1)[:, 1]] - y[similar]) / np.sort(distances, axis=1)[:, 1]
    steps, gains, spread = np.diff(u, axis=0), -np.diff(f), _compute_value_spread(state) / descent.value_scale
    ratios = {
        "slope": np.linalg.norm(g[0]) / np.median(global_slopes),
        "depth": (f[0] - descent.f) / spread,
        "travel": np.linalg.norm(descent.u - u[0]) / math.sqrt(context.d),
        "step": np.median(np.linalg.norm(steps, axis=1)) / math.sqrt(context.d),
        "misfit": np.median(np.abs(6 + 3 * np.einsum("ij,ij->i", g[1:] + g[:-1], steps) / gains)[:4]),
        "curvature": np.median(descent.models[0].hessian_diagonal) / spread,
    }
    nearest = np.argsort(np.linalg.norm(X - context.points(context.best), axis=1))[: max(3, y.size // 10)]
    features = {f"basin.{name}": float(np.log10(ratio + 1e-12)) for name, ratio in ratios.items()}
    return features | {"basin.near_rank": float(y.argsort().argsort()[nearest].mean() / y.size)}


def compute_progress_features(
    state: SearchState, records: list[SearchRecord], discounted_costs: Mapping[str, float]
) -> dict[str, float]:
    """Return the remaining budget and the results of the searches so far."""
    d, compute_merit, horizon = state.space.dimension, state.ranking.compute_merit, state.horizon
    recent = [record for record in records[-RECENT_SEARCH_COUNT:] if record.best_index is not None]
    gaps = compute_merit(np.array([record.best_index for record in recent], dtype=int))
    log_gaps = np.log10((gaps - compute_merit(state.best_index)) / _compute_value_spread(state) + 1e-9)
    features = {
        "budget.left": math.log10(max(horizon - state.counters.dispatched_count, horizon // 20, 1) / d),
        "progress.searches": float(len(records)),
        "progress.idle": math.log10(1 + (state.archive.count - state.best_index) / d),
        "progress.repeats": float(np.mean(log_gaps < -3)) if recent else math.nan,
    }
    for solver_name in {get_solver_name(record.arm) for record in recent}:
        positions = [i for i, record in enumerate(recent) if get_solver_name(record.arm) == solver_name]
        features[f"{solver_name}.gap"] = float(np.median(log_gaps[positions]))
        features[f"{solver_name}.improved"] = sum(recent[i].is_improvement for i in positions) / len(
            positions
        )
    return features | {f"{arm}.wasted": math.log10(1 + cost) for arm, cost in discounted_costs.items()}


def _compute_value_spread(state: SearchState) -> float:
    """Return the lower quartile of the sample's values above the best value."""
    compute_merit = state.ranking.compute_merit
    y = compute_merit(np.array(state.sample_indices[:MAX_POINT_COUNT], dtype=int)) - compute_merit(
        state.best_index
    )
    y = y[(y > 0) & (y < np.inf)]
    return float(np.partition(y, y.size // 4)[y.size // 4]) if y.size else 1.0
