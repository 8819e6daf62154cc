"""The result of `hybridopt run`, as text or as JSON."""

import json
import math

import numpy as np

from hybridopt.cli.evaluation_directories import BEST_PREFIX
from hybridopt.cli.history_csv import HistoryTable
from hybridopt.cli.program import ExternalProgram, format_command
from hybridopt.core.front_result import FrontResult
from hybridopt.core.result import Result, format_summary

VERDICT_FIELDS = (
    "is_global",
    "is_verified",
    "is_converged",
    "search_count",
    "is_improving",
    "stagnant_count",
)


def print_result(result: Result, program: ExternalProgram, as_json: bool) -> None:
    """With templates, this also writes the best point's input files, so that its command can be run."""
    command, history = program.build_command(result.x), result.history
    details: dict[str, object] = {}
    if history.constraints is not None:
        index = next(i for i, x in enumerate(history.x) if x == result.x and math.isfinite(history.fun[i]))
        columns = program.reader.recover_constraint_values(history.constraints[[index]])
        details["constraints"] = {name: float(column[0]) for name, column in columns.items()}
    if program.directories:
        details["directory"] = str(program.directories.create_directory(result.x, BEST_PREFIX))
    if as_json:
        details["verdict"] = result.verdict and {
            name: getattr(result.verdict, name) for name in VERDICT_FIELDS
        }
        if history.curves:
            details |= {"pruned": int(history.pruned.sum()), "steps": int(history.step_counts.sum())}
        details["local_minima"] = [minimum._asdict() for minimum in result.local_minima]
        _print_json(result, {"command": command} | details)
    else:
        print(f"{result}\n{format_summary(details | {'command': format_command(command)})}")


def print_front(
    result: FrontResult, program: ExternalProgram, table: HistoryTable | None, as_json: bool
) -> None:
    """With a `table`, the summary is followed by the front as CSV."""
    names = [objective.name for objective in program.reader.objectives]
    if not as_json:
        legend = ", ".join(f"fun{i} is {name}" for i, name in enumerate(names))
        print(f"{result}\n{format_summary({'objectives': legend})}")
        if table:
            print(f"\n{table.format_rows(result.history, result.indices)}", end="")
        return
    details: dict[str, object] = {
        "objectives": names,
        "x": result.x,
        "fun": result.fun.tolist(),
        "hypervolume": result.hypervolume,
        "reference_point": result.reference_point.tolist(),
        "commands": list(map(program.build_command, result.x)),
    }
    if (entries := result.history.constraints) is not None:
        columns = program.reader.recover_constraint_values(entries[result.indices])
        details["constraints"] = {name: column.tolist() for name, column in columns.items()}
    _print_json(result, details)


def _print_json(result: Result | FrontResult, details: dict[str, object]) -> None:
    fields = {name: result[name] for name in ("x", "fun", "nfev", "nfail", "success", "message")}
    fields |= {"fun_error": np.asarray(result.fun_error).tolist(), "status": result.status.name.lower()}
    print(json.dumps(fields | details))
