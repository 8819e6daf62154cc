"""Formatting of features as a text table, JSON or CSV."""

import json
import math
from collections.abc import Mapping, Sequence

from hybridopt._utils.csv_format import format_csv_rows


def format_table(features: Mapping[str, float]) -> str:
    """Return one line per feature, with its name and its value to six digits."""
    name_width = max(map(len, features), default=0)
    return "".join(f"{name:<{name_width}}  {value:.6g}\n" for name, value in features.items())


def format_json(features: Mapping[str, float]) -> str:
    """Return one JSON object. JSON has neither NaN nor infinity, so both become null."""
    values = {name: value if math.isfinite(value) else None for name, value in features.items()}
    return json.dumps(values, indent=1) + "\n"


def format_csv(rows: Sequence[Mapping[str, float | str]]) -> str:
    """Return CSV with a row per sample and a column per feature. A missing feature is written as nan."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    return format_csv_rows([names, *([row.get(name, math.nan) for name in names] for row in rows)])
