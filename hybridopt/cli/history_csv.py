"""The CSV files of `hybridopt run`: the history, and the front of several objectives."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hybridopt._utils.csv_format import format_csv_rows
from hybridopt._utils.typing import IntArray
from hybridopt.cli.output_files import check_output_file, select_writable_path
from hybridopt.cli.outputs import OutputReader
from hybridopt.cli.specs import NAME
from hybridopt.core.history import History, get_column_name

FAILURE_FIELDS = ("cause", "exit_status", "stderr")
# The header for one objective: the parameters, the cost and the phase, then the optional columns.
HEADER = re.compile(
    rf"({NAME},)+fun_*,phase_*(,(maxcv|pruned)_*,[^\n]+|,cause_*,exit_status_*,stderr_*(,directory_*)?)?\r?\n"
)


class HistoryTable:
    """Formats evaluations as CSV. Several objectives have a column each, under their names."""

    def __init__(self, parameter_names: Sequence[str], reader: OutputReader) -> None:
        self._parameter_names, self._reader = list(parameter_names), reader
        self._leading_names = list(parameter_names)
        objective_names = [str(o.name) for o in reader.objectives] if reader.is_multiobjective else ["fun"]
        for name in [*objective_names, "phase"]:
            self._leading_names.append(get_column_name(name, self._leading_names))

    def check_path(self, path: Path, option: str, protected_paths: Sequence[Path]) -> None:
        """Raise unless `path` is unused or holds an earlier table."""
        own_header = re.escape(format_csv_rows([self._leading_names]).rstrip()) + "[,\r\n]"
        check_output_file(
            path, option, lambda text: bool(HEADER.match(text) or re.match(own_header, text)), protected_paths
        )

    def write_file(self, path: Path, history: History, indices: IntArray | None = None) -> None:
        """Write to `path`, or beside it if another file has appeared there during the run."""
        path = select_writable_path(path, lambda path: self.check_path(path, "", ()))
        path.write_text(self.format_rows(history, indices), encoding="utf-8", newline="")

    def format_rows(self, history: History, indices: IntArray | None = None) -> str:
        """Return the header and all rows, or the rows of these successful evaluations."""
        columns = self._build_columns(history, has_failure_fields=indices is None)
        rows = [
            [_format_cell(column[index]) for column in columns.values()]
            for index in (range(len(history)) if indices is None else indices)
        ]
        return format_csv_rows([columns, *rows])

    def _build_columns(self, history: History, has_failure_fields: bool) -> dict[str, Any]:
        parameters = [[point.get(name, "") for point in history.x] for name in self._parameter_names]
        values = history.fun.reshape(len(history), -1).T.tolist()
        if not np.isfinite(history.fun).any():  # the history does not know the number of objectives
            values = [[math.nan] * len(history)] * len(self._reader.objectives)
        columns = dict(zip(self._leading_names, [*parameters, *values, history.phase], strict=True))
        optional: list[tuple[str, Any]] = []
        if history.constraints is not None:
            optional += [("maxcv", history.maxcv)]
            optional += self._reader.recover_constraint_values(history.constraints).items()
        optional += history.to_step_columns().items()
        if has_failure_fields and (failures := history.failures):
            has_directory = any("directory" in details for details in failures.values())
            for field in FAILURE_FIELDS + ("directory",) * has_directory:
                optional.append((field, [failures.get(i, {}).get(field, "") for i in range(len(history))]))
        for name, column in optional:
            columns[get_column_name(name, list(columns))] = column
        return columns


def _format_cell(value: object) -> object:
    return "" if isinstance(value, float) and math.isnan(value) else value
