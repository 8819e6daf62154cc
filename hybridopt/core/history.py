"""The evaluations of a run, as the user sees them."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hybridopt._utils.optional_imports import import_optional
from hybridopt._utils.typing import BoolArray, FloatArray, IntArray
from hybridopt.core.evaluation import FailureDetails
from hybridopt.core.learning_curve import LearningCurve

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class History:
    """Every evaluation, in order of arrival.

    Attributes
    ----------
    x : ndarray of shape (n, d), or list of dict
        The points; dicts of the active parameters if they have names.
    fun : ndarray of shape (n,), or (n, objectives)
        The values as `fun` returned them. That of a pruned trial is NaN.
    phase : list of str
        What requested each point: "x0", "probe", "design", a solver's name and so on.
    constraints : ndarray of shape (n, m), or None
        One column per finite limit of the constraints, satisfied where it is at most 0.
        The lower limits come first.
    feasible : ndarray of shape (n,)
        Whether each point satisfies the constraints within their tolerances.
    failures : dict
        The details of failed evaluations that have any, by index.
    parameter_names : list of str, or None
        All names, including those of parameters that were never active.
    curves : dict
        The `LearningCurve` of each evaluation that had intermediate values, by index.
    constraint_limits : str
        The lower and the upper limits of each constraint, from which `constraints` is measured.
    """

    x: Any
    fun: FloatArray
    phase: list[str]
    constraints: FloatArray | None
    feasible: BoolArray
    failures: dict[int, FailureDetails]
    maximize: bool | tuple[bool, ...]
    parameter_names: list[str] | None = None
    curves: dict[int, LearningCurve] = field(default_factory=dict)
    constraint_limits: str = ""

    @property
    def pruned(self) -> BoolArray:
        """Whether each trial was pruned."""
        return np.array([curve.is_pruned for curve in self._list_curves()], dtype=bool)

    @property
    def step_counts(self) -> IntArray:
        """The number of intermediate values of each trial; 0 where none is known."""
        return np.array([curve.step_count for curve in self._list_curves()], dtype=np.int64)

    @property
    def intermediate_values(self) -> list[dict[int, float]]:
        """Each trial's values at the steps 1, 2, 4, 8..., by step."""
        return [curve.values_by_step for curve in self._list_curves()]

    @property
    def maxcv(self) -> FloatArray | None:
        """The largest constraint violation of each point, if there are constraints."""
        return None if self.constraints is None else np.maximum(self.constraints, 0.0).max(axis=1)

    def to_columns(self) -> dict[str, Any]:
        """Return a column per parameter, then "fun", "phase" and, with constraints, "maxcv", "constraint0"...

        Several objectives have the columns "fun0", "fun1"... Intermediate values add "pruned", "steps", and
        "step1", "step2", "step4"... A name that a parameter has taken gets a trailing underscore.
        """
        if isinstance(self.x, np.ndarray):
            table: dict[str, Any] = {f"x{i}": column for i, column in enumerate(self.x.T)}
        else:
            table = {name: [p.get(name, math.nan) for p in self.x] for name in self.parameter_names or ()}
        results: dict[str, Any] = (
            {"fun": self.fun}
            if self.fun.ndim == 1
            else {f"fun{i}": column for i, column in enumerate(self.fun.T)}
        )
        results["phase"] = self.phase
        if self.constraints is not None:
            results["maxcv"] = self.maxcv
            results |= {f"constraint{i}": column for i, column in enumerate(self.constraints.T)}
        results |= self.to_step_columns()
        parameter_names = list(table)
        return table | {get_column_name(name, parameter_names): column for name, column in results.items()}

    def to_step_columns(self) -> dict[str, Any]:
        """Return the columns of `to_columns()` that describe the intermediate values, if there are any."""
        if not self.curves:
            return {}
        rows = self.intermediate_values
        return {"pruned": self.pruned, "steps": self.step_counts} | {
            f"step{step}": np.array([row.get(step, math.nan) for row in rows]) for step in max(rows, key=len)
        }

    def to_dataframe(self) -> DataFrame:
        """Return a pandas DataFrame of `to_columns()`, with a row per evaluation."""
        pandas = import_optional("pandas", "pandas")
        # Type inference would turn None into NaN and, beside it, integers into floats.
        table = pandas.DataFrame(
            {
                name: pandas.Series(column, dtype=object) if _has_mixed_types(column) else column
                for name, column in self.to_columns().items()
            }
        )
        if self.constraint_limits:
            table.attrs["constraint_limits"] = self.constraint_limits
        return table

    def _list_curves(self) -> list[LearningCurve]:
        empty_curve = LearningCurve()
        return [self.curves.get(index, empty_curve) for index in range(len(self))]

    def __len__(self) -> int:
        return len(self.fun)

    def __repr__(self) -> str:
        return f"<History of {len(self)} evaluations>"


def get_column_name(name: str, parameter_names: list[str]) -> str:
    """Return the name of a result column in a table with these parameters."""
    while name in parameter_names:
        name += "_"
    return name


def _has_mixed_types(column: object) -> bool:
    return isinstance(column, list) and len(set(map(type, column))) > 1
