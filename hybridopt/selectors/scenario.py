"""An algorithm selection scenario in memory, as ASlib defines it (Bischl et al. 2016)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hybridopt._utils.typing import FloatArray, IntArray
from hybridopt.selectors.table import Table

StatusArray = NDArray[np.str_]

RUN_STATUSES = ("ok", "timeout", "memout", "not_applicable", "crash", "other")
STEP_STATUSES = ("ok", "timeout", "memout", "presolved", "crash", "unknown", "other")
DEFAULT_FOLD_COUNT = 10


@dataclass(frozen=True)
class FeatureStep:
    """A group of features that are computed together and have one cost."""

    provides: tuple[str, ...]  # feature names
    requires: tuple[str, ...] = ()  # the names of the steps that must run first


@dataclass(frozen=True, eq=False)
class Scenario:
    """One measure of k algorithms on n instances, in up to r repetitions, with p features in s steps.

    Create one with `read_scenario` or `Scenario.from_table`.
    """

    name: str
    instances: tuple[str, ...]
    algorithms: tuple[str, ...]
    measure: str
    values: FloatArray  # (n, k, r)
    status: StatusArray  # (n, k, r) one of RUN_STATUSES, or "" for a repetition that was not run
    is_runtime: bool = False
    maximize: bool = False
    cutoff: float | None = None
    steps: Mapping[str, FeatureStep] = field(default_factory=dict)
    default_steps: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()
    features: FloatArray | None = None  # (n, p)
    step_status: StatusArray | None = None  # (n, s) one of STEP_STATUSES
    step_costs: FloatArray | None = None  # (n, s)
    folds: IntArray | None = None  # (n,)

    @classmethod
    def from_table(
        cls, table: Table, name: str, *, measure: str = "cost", instances: Sequence[str] | None = None
    ) -> Self:
        """Convert a table to a solution-quality scenario.

        Parameters
        ----------
        table : Table
            Rows of one group are assigned to one fold. ASlib requires every run, so a missing one gets the
            status "not_applicable" and the highest cost of its row.
        name : str
            The scenario's name.
        measure : str, default "cost"
            The name of the performance measure.
        instances : sequence of str, optional
            A distinct name per row. By default "problem0", "problem1" and so on.
        """
        if table.step_costs.any():
            raise ValueError("table has step_costs, but ASlib applies feature costs only to runtimes")
        instances = [f"problem{i}" for i in range(len(table))] if instances is None else list(instances)
        if not len(instances) == len(set(instances)) == len(table):
            raise ValueError(f"instances must be {len(table)} distinct names, one per row")
        is_missing = np.isnan(table.costs)
        worst_costs = np.nanmax(table.costs, axis=1, keepdims=True)
        return cls(
            name=name,
            instances=tuple(instances),
            algorithms=table.algorithms,
            measure=measure,
            values=np.where(is_missing, worst_costs, table.costs)[..., None],
            status=np.where(is_missing, "not_applicable", "ok")[..., None],
            steps={"all": FeatureStep(table.feature_names)},
            default_steps=("all",),
            feature_names=table.feature_names,
            features=table.features,
            step_status=np.full((len(table), 1), "ok"),
            folds=table.assign_folds(DEFAULT_FOLD_COUNT) + 1,
        )


def resolve_steps(steps: Mapping[str, FeatureStep], requested: Sequence[str]) -> list[str]:
    """Return the `requested` steps and their transitive requirements, in topological order."""
    graph, pending = {}, list(reversed(requested))
    while pending:
        if (name := pending.pop()) not in steps:
            raise ValueError(f"there is no feature step {name!r}; the steps are {', '.join(steps)}")
        if name not in graph:
            graph[name] = steps[name].requires
            pending.extend(graph[name])
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise ValueError(f"feature steps require each other: {' -> '.join(error.args[1])}") from None
