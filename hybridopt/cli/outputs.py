"""The objectives and constraints of `hybridopt run`: their options, and their values in an output."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import NonlinearConstraint

from hybridopt._utils.typing import FloatArray
from hybridopt.cli.named_values import AmbiguousOutputError, NamedValues
from hybridopt.cli.specs import NUMBER, normalize_text, parse_number
from hybridopt.core.objective_set import MAX_OBJECTIVE_COUNT

OUTPUT_NAME = r"[^\W\d][^<>=:,]*"
CONSTRAINT = re.compile(rf"(?P<name>{OUTPUT_NAME})(?P<operator><=?|>=?|==?)\s*(?P<limit>{NUMBER})")
OBJECTIVE = re.compile(rf"(?P<name>{OUTPUT_NAME})(?::\s*(?P<direction>min|max)(?:imi[sz]e)?)?", re.IGNORECASE)
UNIT_PREFIXES = "pnuµμmkKMG"
#: The units of one quantity that differ by more than a prefix.
QUANTITY_UNITS = {
    "time": re.compile(
        r"(nano|micro|milli|[nuμm])?s(ec(ond)?s?)?|(min(ute)?|h(ou)?r|day)s?|h", re.IGNORECASE
    ),
    "size": re.compile(r"([kmgt]i?)?b(ytes?)?", re.IGNORECASE),
}


class NamedObjective(NamedTuple):
    name: str | None  # None for the number that ends the output
    maximize: bool


class NamedConstraint(NamedTuple):
    name: str
    low: float
    high: float


class MissingValueError(Exception):
    """The output lacks a finite value, so its evaluation has failed."""


class OutputReader:
    """Reads the values that `--objective` and `--constraint` name.

    Parameters
    ----------
    objective_specs, constraint_specs : sequence of str
    maximize : bool
        The direction of an objective that states none.
    """

    def __init__(
        self, objective_specs: Sequence[str], constraint_specs: Sequence[str], maximize: bool
    ) -> None:
        self.objectives = [_parse_objective(spec, maximize) for spec in objective_specs]
        self.objectives = self.objectives or [NamedObjective(None, maximize)]
        self.constraints = [_parse_constraint(spec) for spec in constraint_specs]
        if len({objective.name for objective in self.objectives}) < len(self.objectives):
            raise ValueError("--objective has the same name twice")
        if len(self.objectives) > MAX_OBJECTIVE_COUNT:
            raise ValueError(
                f"--objective is given {len(self.objectives)} times, but the limit is {MAX_OBJECTIVE_COUNT}"
            )
        if constraint_specs and not objective_specs:
            raise ValueError("--constraint requires --objective NAME, to tell the cost from the other values")
        self.has_names, self.is_multiobjective = bool(objective_specs), len(self.objectives) > 1
        self._units: dict[str, str] = {}

    def list_settings(self) -> list[str]:
        return [repr(tuple(entry)) for entry in [*self.objectives, *self.constraints]] * self.has_names

    def recover_constraint_values(self, entries: FloatArray) -> dict[str, FloatArray]:
        """Return each name's values, given a history's distances from the lower and then the upper limits."""
        limits = [(c.name, c.low, -1) for c in self.constraints] + [
            (c.name, c.high, 1) for c in self.constraints
        ]
        columns = {}
        for (name, limit, sign), column in zip(
            [entry for entry in limits if math.isfinite(entry[1])], entries.T, strict=True
        ):
            values = limit + sign * column
            # Rounding to 15 digits of the larger term removes the error of the two subtractions.
            decimals = 14 - np.ceil(np.log10(np.fmax(np.abs(values), abs(limit) or 1e-300)))
            columns[name] = np.array(
                [round(v, int(n)) for v, n in zip(values.tolist(), decimals, strict=True)]
            )
        return columns

    def create_constraints(self) -> list[NonlinearConstraint]:
        """Return the `constraints` argument for an objective that returns the constraints' values."""
        if not self.constraints:
            return []
        _, lows, highs = zip(*self.constraints, strict=True)
        return [NonlinearConstraint(None, lows, highs)]

    def read_values(self, text: str) -> tuple[list[float], list[float]]:
        """Return the values of the named objectives and of the constraints.

        Raises
        ------
        MissingValueError
        AmbiguousOutputError
        """
        output = NamedValues(text)
        return (
            [self._read_value(output, str(objective.name)) for objective in self.objectives],
            [self._read_value(output, constraint.name) for constraint in self.constraints],
        )

    def check_unit(self, name: str, unit: str) -> None:
        """Raise AmbiguousOutputError if the unit has another scale than in the first value of this name."""
        first_unit = self._units.setdefault(name, unit)
        is_same_unit = _remove_plural(first_unit) == _remove_plural(unit)
        if not is_same_unit and _list_base_units(first_unit) & _list_base_units(unit):
            raise AmbiguousOutputError(
                f"{name} is in {unit}, but was in {first_unit} before. Write it in one unit."
            )

    def _read_value(self, output: NamedValues, name: str) -> float:
        if (found := output.find_value(name)) is None:
            raise MissingValueError(f"gave no value named {name}")
        if found.value is None or not math.isfinite(found.value):
            raise MissingValueError(f"gave no finite number for {name}")
        self.check_unit(name, found.unit)
        return found.value


def _list_base_units(unit: str) -> set[str]:
    quantities = {name for name, pattern in QUANTITY_UNITS.items() if pattern.fullmatch(unit)}
    return quantities | ({unit, unit[1:]} if len(unit) > 1 and unit[0] in UNIT_PREFIXES else {unit})


def _remove_plural(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _parse_objective(spec: str, maximize: bool) -> NamedObjective:
    if not (match := OBJECTIVE.fullmatch(spec.strip())):
        raise ValueError(f"--objective {spec!r}: write NAME, NAME:min or NAME:max, one per option")
    direction = match["direction"]
    return NamedObjective(match["name"].strip(), direction.lower() == "max" if direction else maximize)


def _parse_constraint(spec: str) -> NamedConstraint:
    name, operator, limit = re.split(r"([<>=≤≥]+|\Z)", spec.strip(), maxsplit=1)
    operator = operator.replace("≤", "<=").replace("≥", ">=")
    match = CONSTRAINT.fullmatch(name + operator + normalize_text(limit))
    if not (match and math.isfinite(value := parse_number(match["limit"]))):
        raise ValueError(
            f"--constraint {spec!r}: write 'NAME<=LIMIT', 'NAME>=LIMIT' or NAME=VALUE, with quotes against "
            "the shell's redirection, and a number with a decimal point and no unit"
        )
    low, high = -math.inf if "<" in operator else value, math.inf if ">" in operator else value
    return NamedConstraint(match["name"].strip(), low, high)
