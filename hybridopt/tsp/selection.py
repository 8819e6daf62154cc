"""The choice of a solver: by the pretrained selector, or by default."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hybridopt.tsp.features import InstanceFeatures, compute_features
from hybridopt.tsp.instance import Instance
from hybridopt.tsp.search import Search
from hybridopt.tsp.solvers import PORTFOLIO, restart_eax, run_lin_kernighan, run_schedule

if TYPE_CHECKING:
    from hybridopt.selectors import Selector

SELECTOR_PATH = Path(__file__).with_name("selector.npz")
SELECTOR_FEATURE_GROUPS = ("tspmeta_nearest_neighbors", "pihera_nn3", "pihera_nn5", "pihera_geometry")
MAX_SELECTOR_CITY_COUNT = 5_000
MAX_UNTIMED_EAX_CITY_COUNT = 10_000


@cache
def load_selector() -> Selector:
    from hybridopt.selectors import Selector

    selector = Selector.load(SELECTOR_PATH)
    selector.choose({})  # loads its kernel
    return selector


def compute_selector_features(instance: Instance) -> InstanceFeatures:
    values, costs = compute_features(instance, SELECTOR_FEATURE_GROUPS)
    values.pop("geometricFeatureCosts")  # a time would make the choice irreproducible
    return InstanceFeatures({"num_nodes": instance.city_count} | values, costs)


def run_default_solver(search: Search) -> Iterator[None]:
    """Run the strategy with the lowest PAR10 in bench/tsp_selector.py, unless it would take many minutes."""
    if search.deadline == math.inf and search.city_count > MAX_UNTIMED_EAX_CITY_COUNT:
        return run_lin_kernighan(search, max_trial_count=search.city_count)
    return restart_eax(search)


def run_selected_solver(search: Search) -> Iterator[None]:
    """Run the solver that the selector predicts to be fastest, or the default where it does not apply."""
    if search.instance.coordinates is None or search.city_count > MAX_SELECTOR_CITY_COUNT:
        yield from run_default_solver(search)
        return
    start_time = search.clock()
    name = load_selector().choose(compute_selector_features(search.instance).values)
    search.feature_time = search.clock() - start_time
    yield from PORTFOLIO[name](search)


SOLVERS: dict[str, Callable[[Search], Iterator[None]]] = {
    "auto": run_default_solver,
    "schedule": run_schedule,
    "selector": run_selected_solver,
    **PORTFOLIO,
}
