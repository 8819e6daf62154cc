"""Reading and writing `description.txt`, the YAML metadata of an ASlib scenario."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from hybridopt.selectors.scenario import FeatureStep, Scenario, resolve_steps

type _Fields = dict[str, object]


@dataclass(frozen=True)
class Description:
    """The fields of `description.txt` that apply to one performance measure."""

    name: str
    measures: tuple[str, ...]
    measure: str
    is_runtime: bool
    maximize: bool
    cutoff: float | None
    algorithms: tuple[str, ...]  # empty if the file lists none
    steps: dict[str, FeatureStep]
    default_steps: tuple[str, ...]


def read_description(path: Path, measure: str | None) -> Description:
    """Read the description for `measure`, or for the first measure. An error names `path`."""
    try:
        # BaseLoader builds only strings, lists and dicts, so a name such as 007 or "no" is not converted.
        fields = _require_mapping(yaml.load(path.read_bytes(), yaml.BaseLoader), "the file")
        return _parse_description(fields, measure, default_name=path.resolve().parent.name)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None


def _parse_description(fields: _Fields, measure: str | None, default_name: str) -> Description:
    measures = _get_strings(fields, "performance_measures")
    if not measures:
        raise ValueError("performance_measures is missing")
    if (measure := measure or measures[0]) not in measures:
        raise ValueError(f"there is no measure {measure!r}; the measures are {', '.join(measures)}")

    def parse_measure_flag(key: str, flag_by_value: dict[str, bool]) -> bool:
        values = _get_strings(fields, key)
        if len(values) != len(measures):
            raise ValueError(f"{key} has {len(values)} entries for {len(measures)} performance_measures")
        if (value := values[measures.index(measure)].lower()) not in flag_by_value:
            raise ValueError(f"{key} is {value!r}, but must be one of {', '.join(flag_by_value)}")
        return flag_by_value[value]

    is_runtime = parse_measure_flag("performance_type", {"runtime": True, "solution_quality": False})
    maximize = parse_measure_flag("maximize", {"true": True, "yes": True, "false": False, "no": False})
    cutoff_text = " ".join(_get_strings(fields, "algorithm_cutoff_time"))
    try:
        cutoff = float(cutoff_text) if 0 < float(cutoff_text) < np.inf else None
    except ValueError:
        cutoff = None
    if is_runtime and cutoff is None:
        raise ValueError(f"algorithm_cutoff_time is {cutoff_text!r}, but a runtime needs a positive number")
    if is_runtime and maximize:
        raise ValueError(f"maximize is true for the runtime {measure!r}")
    name = " ".join(_get_strings(fields, "scenario_id")) or default_name
    return Description(
        name,
        measures,
        measure,
        is_runtime,
        maximize,
        cutoff,
        _parse_algorithms(fields),
        *_parse_steps(fields),
    )


def _parse_algorithms(fields: _Fields) -> tuple[str, ...]:
    if metainfo := _require_mapping(fields.get("metainfo_algorithms"), "metainfo_algorithms"):
        return tuple(metainfo)
    names = _get_strings(fields, "algorithms_deterministic") + _get_strings(fields, "algorithms_stochastic")
    return () if "?" in names else names


def _parse_steps(fields: _Fields) -> tuple[dict[str, FeatureStep], tuple[str, ...]]:
    """Return the steps that compute instance features, and the names of the default ones."""
    steps = {}
    for name, entry in _require_mapping(fields.get("feature_steps"), "feature_steps").items():
        step_fields = _require_mapping(entry, f"feature step {name!r}")
        steps[name] = FeatureStep(
            _get_strings(step_fields, "provides"), _get_strings(step_fields, "requires")
        )
    algorithm_steps = _require_mapping(fields.get("algorithm_feature_steps"), "algorithm_feature_steps")
    default_steps = tuple(
        name for name in _get_strings(fields, "default_steps") if name in steps or name not in algorithm_steps
    )
    resolve_steps(steps, [*default_steps, *steps])  # rejects unknown names and cycles
    return steps, default_steps or tuple(steps)


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("", "null", "~"))


def _require_mapping(value: object, name: str) -> _Fields:
    if not (_is_null(value) or isinstance(value, dict)):
        raise ValueError(f"{name} must be a YAML mapping, with lines such as 'key: value'")
    return value if isinstance(value, dict) else {}


def _get_strings(fields: _Fields, key: str) -> tuple[str, ...]:
    """Return a list field. Published scenarios write one item as a scalar, and an empty list as null."""
    value = fields.get(key)
    items = value if isinstance(value, list) else [] if _is_null(value) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"{key} must be a value or a list of values")
    return tuple(map(str, items))


def write_description(scenario: Scenario, path: Path) -> None:
    """Write the description of `scenario`. An algorithm with repeated runs is declared stochastic."""
    has_repetitions = (scenario.status[..., 1:] != "").any(axis=(0, 2))
    fields = {
        "scenario_id": scenario.name,
        "performance_measures": [scenario.measure],
        "maximize": [scenario.maximize],
        "performance_type": ["runtime" if scenario.is_runtime else "solution_quality"],
        "algorithm_cutoff_time": float(scenario.cutoff) if scenario.cutoff else "?",
        "algorithm_cutoff_memory": "?",
        "features_cutoff_time": "?",
        "features_cutoff_memory": "?",
        "metainfo_algorithms": {
            name: {"configuration": "", "deterministic": not is_stochastic}
            for name, is_stochastic in zip(scenario.algorithms, has_repetitions, strict=True)
        },
        "features_deterministic": list(scenario.feature_names),
        "features_stochastic": [],
        "number_of_feature_steps": len(scenario.steps),
        "default_steps": list(scenario.default_steps),
        "feature_steps": {
            name: {key: list(names) for key, names in vars(step).items() if names or key == "provides"}
            for name, step in scenario.steps.items()
        },
    }
    path.write_text(yaml.safe_dump(fields, sort_keys=False), encoding="utf-8")
