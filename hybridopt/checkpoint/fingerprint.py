"""What identifies a problem in a checkpoint, as far as that is known without evaluating it."""

import hashlib
import math
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from hybridopt.checkpoint.value_hash import hash_data, hash_exactly
from hybridopt.core.objective import Objective
from hybridopt.core.output_parser import OutputParser
from hybridopt.core.parameters import Choice

MAX_HASHED_FILE_SIZE = 2**30  # bytes; a larger file counts by its size and modification time
HEADER_FIELDS = ("parameters", "maximize", "constraints", "function")

#: The hash of each part of the code, or None where it has none, and the hash of each file that it names.
type CodeHashes = dict[str, Any]


def describe_problem(parser: OutputParser, objective: Objective | None) -> dict[str, Any]:
    """Return the fields of a checkpoint's first line. An `Optimizer` has no objective."""
    space, constraints = parser.problem.space, parser.constraints.parts
    parameters = []
    for i, parameter in enumerate(space.parameters):
        entry: dict[str, Any] = {} if space.names is None else {"name": _to_json(space.names[i])}
        if isinstance(parameter, Choice):
            entry["options"] = [_to_json(option) for option in parameter.options]
        else:
            entry |= {"low": _to_json(space.low[i]), "high": _to_json(space.high[i])}
            entry["integer"] = bool(space.is_integer[i])
        if space.condition_graph and (condition := space.condition_graph.conditions.get(i)):
            entry["active_if"] = [[parent, sorted(values)] for parent, values in sorted(condition.items())]
        parameters.append(entry)
    data = {f"args[{i}]": argument for i, argument in enumerate(objective.args if objective else ())}
    data |= {f"constraints[{i}]": (c.low, c.high, c.matrix, c.args) for i, c in enumerate(constraints)}
    loss = parser.problem.loss
    code: dict[str, object] = {"constraints": [(c.fun, c.matrix, c.low, c.high, c.args) for c in constraints]}
    if objective:
        options = [p.options for p in space.parameters if isinstance(p, Choice)]
        code |= {
            "fun": (objective.fun, loss.function) if loss else objective.fun,
            "args": objective.args,
            "options": options,
        }
    objectives = parser.problem.objectives
    output_fields: dict[str, Any] = {"multiobjective": True} if objectives else {}
    if loss:
        output_fields["loss"] = [_get_name(loss.function).removeprefix("_evaluate_"), loss.scale]
    maximize = objectives.maximize if objectives else parser.problem.maximize
    return output_fields | {
        "parameters": parameters,
        "maximize": list(maximize) if isinstance(maximize, tuple) else maximize,
        "constraints": [
            _get_name(c.fun) if c.fun else "returned" if c.matrix is None else "linear" for c in constraints
        ],
        "function": _get_name(objective.fun) if objective else None,
        "data_hashes": {label: hash_data(value) for label, value in data.items()},
        "code_hashes": _hash_code(code),
    }


def find_difference(stored: dict[str, Any], problem: dict[str, Any]) -> str | None:
    """Return the reason why a stored problem cannot be this one."""
    stored_parameters, parameters = stored["parameters"], problem["parameters"]
    if len(stored_parameters) != len(parameters):
        return f"it has {len(stored_parameters)} parameters, and this run has {len(parameters)}"
    for i, (stored_parameter, parameter) in enumerate(zip(stored_parameters, parameters, strict=True)):
        if stored_parameter != parameter:
            return f"its parameter {i} is {stored_parameter}, and this run's is {parameter}"
    if any(stored.get(field) != problem.get(field) for field in ("loss", "multiobjective")):
        return f"it has {_describe_output(stored)}, and this run has {_describe_output(problem)}"
    if stored["maximize"] != problem["maximize"]:
        return f"it has maximize={stored['maximize']}, and this run has maximize={problem['maximize']}"
    if len(stored["constraints"]) != len(problem["constraints"]):
        return (
            f"it has {len(stored['constraints'])} constraints, and this run has {len(problem['constraints'])}"
        )
    if "data_hashes" not in stored:  # its "function" is a name, followed by an outline of its args
        name = problem["function"]
        is_named = has_known_function(stored, problem) and name not in ("<lambda>", "partial")
        if is_named and not str(stored["function"]).startswith(name):
            return f"its function is {stored['function']}, and this run's is {name}"
        return None
    stored_hashes, hashes = stored["data_hashes"], problem["data_hashes"]
    for label in sorted(stored_hashes.keys() | hashes.keys()):
        is_compared = not label.startswith("args") or has_known_function(stored, problem)
        if is_compared and stored_hashes.get(label) != hashes.get(label):
            return f"{label} has changed"
    return None


def has_known_function(stored: dict[str, Any], problem: dict[str, Any]) -> bool:
    return stored["function"] is not None and problem["function"] is not None


def find_code_changes(stored: CodeHashes, current: CodeHashes) -> dict[str, str]:
    """Return a description of each part that may have changed."""
    changes = {}
    for label, digest in current.items():
        if label == "files":
            if paths := [path for path, old in stored.get(label, {}).items() if digest.get(path, old) != old]:
                changes[label] = f"the file {paths[0]!r} has changed"
        elif digest is None or stored.get(label) is None:
            changes[label] = f"{label} may have changed"
        elif digest != stored[label]:
            changes[label] = f"the code or the data of {label} has changed"
    return changes


def _describe_output(problem: dict[str, Any]) -> str:
    if problem.get("multiobjective"):
        return "several objectives"
    return f"residuals with [loss, f_scale] = {problem['loss']}" if "loss" in problem else "scalar values"


def _hash_code(parts: dict[str, object]) -> CodeHashes:
    results = {label: hash_exactly(value) for label, value in parts.items()}
    paths = {path for _, file_paths in results.values() for path in file_paths}
    return {label: digest for label, (digest, _) in results.items()} | {"files": _hash_files(paths)}


def _hash_files(paths: Iterable[str]) -> dict[str, str]:
    hashes = {}
    for path in sorted(paths):
        if (status := os.stat(path)).st_size > MAX_HASHED_FILE_SIZE or not os.access(path, os.R_OK):
            hashes[path] = f"{status.st_size} {status.st_mtime_ns}"
        else:
            with open(path, "rb") as file:
                hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return hashes


def _get_name(function: object) -> str:
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _to_json(value: Any) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
