"""Local searches from the first points of the design, where one costs less than the whole design."""

from hybridopt.core.requests import Requests
from hybridopt.portfolio.search_state import SearchState
from hybridopt.portfolio.tr import is_trust_region_applicable
from hybridopt.scheduling import budget_policy
from hybridopt.scheduling.initial_design import InitialDesign
from hybridopt.scheduling.search_runner import SearchRunner

# Chosen by paired runs on generated problems. Sizes and costs are evaluations per variable.
RESTART_COUNT = 2
MAX_PROBE_COST, MAX_TOTAL_COST = 100, 60
SAMPLE_SIZE, EXTRA_POINT_COUNT = 3, 4  # the first is added before each restart
TIME_SLICE_FACTOR = 1.5  # on the probe's evaluations
EARLY_RESTART_REASON = "the probe's descent was short, so restarts preceded most of the design"


def select_restart_arm(state: SearchState) -> str:
    return "tr" if is_trust_region_applicable(state) else "mlsl"


def run_early_restarts(
    state: SearchState, runner: SearchRunner, design: InitialDesign, probe_count: int
) -> Requests[None]:
    """Restart after a probe whose descent has ended within `probe_count` evaluations."""
    d, start_count, arm = state.space.dimension, state.archive.count, select_restart_arm(state)
    if probe_count > MAX_PROBE_COST * d:
        return
    for restart in range(1, RESTART_COUNT + 1):
        is_affordable = state.archive.count - start_count <= MAX_TOTAL_COST * d
        if not (is_affordable and budget_policy.is_plain_run(state)):
            break
        yield from design.request_points(restart * SAMPLE_SIZE * d + EXTRA_POINT_COUNT)
        search = runner.take_search(arm, design)
        yield from runner.run_time_slice(search, TIME_SLICE_FACTOR * probe_count)
        if not search.solver_run.is_finished:
            if arm in runner.paused_searches and runner.holds_best(search):
                search = runner.take_search(arm, design)
                yield from runner.run_time_slice(search, budget_policy.compute_probe_limit(state))
            break
    runner.discounted_costs.pop(arm, None)  # the selector's first choice is unbiased
