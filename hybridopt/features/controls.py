"""flacco's control parameters: their defaults and validation."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

Controls = Mapping[str, Any]

METRICS = {"euclidean": 2.0, "manhattan": 1.0, "maximum": np.inf, "minkowski": None}


class Control(NamedTuple):
    default: Any  # None means that the default depends on the sample
    expected: str
    is_valid: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda value: value


def _define_number(default: float, low: float = 0, high: float = np.inf) -> Control:
    return Control(default, f"a number from {low} to {high}", lambda v: low <= v <= high, float)


def _define_integer(default: int | None, low: int = 1) -> Control:
    return Control(default, f"an integer of at least {low}", lambda v: v >= low and v % 1 == 0, int)


def _define_array(default: Any, low: float = -np.inf, high: float = np.inf) -> Control:
    def is_valid(value: Any) -> bool:
        values = np.array(value, dtype=float, ndmin=1)
        return values.ndim == 1 and values.size > 0 and bool(np.all((low <= values) & (values <= high)))

    return Control(default, f"numbers from {low} to {high}", is_valid, lambda v: np.array(v, float, ndmin=1))


def _define_choice(*choices: Any) -> Control:
    return Control(choices[0], f"one of {', '.join(map(str, choices))}", lambda v: v in choices)


def _define_subset(*choices: str) -> Control:
    def convert_to_tuple(value: Any) -> tuple[str, ...]:
        return (value,) if isinstance(value, str) else tuple(dict.fromkeys(value))

    def is_valid(value: Any) -> bool:
        return bool(value) and set(convert_to_tuple(value)) <= set(choices)

    return Control(choices, f"a non-empty subset of {', '.join(choices)}", is_valid, convert_to_tuple)


CONTROLS = {
    "cm_conv.diag": _define_choice(False, True),
    "disp.quantiles": _define_array((0.02, 0.05, 0.1, 0.25), 0, 1),
    "ela_conv.nsample": _define_integer(1000),
    "ela_conv.threshold": _define_number(1e-10),
    "ela_curv.sample_size": _define_integer(None),
    "ela_curv.delta": _define_number(1e-4, 1e-12, 0.5),
    "ela_curv.r": _define_integer(4),
    "ela_curv.v": _define_integer(2, low=2),
    "ela_distr.skewness_type": _define_choice(3, 1, 2),
    "ela_distr.kurtosis_type": _define_choice(3, 1, 2),
    "ela_distr.modemass_threshold": _define_number(0.01, 0, 1),
    "ela_distr.smoothing_bandwidth": Control(
        "SJ", "SJ, nrd0, nrd or a positive number", lambda v: v in ("SJ", "nrd0", "nrd") or v > 0
    ),
    "ela_level.quantiles": _define_array((0.1, 0.25, 0.5), 0, 1),
    "ela_level.classif_methods": _define_subset("lda", "qda", "mda"),
    "ela_level.resample_method": _define_choice("CV", "LOO"),
    "ela_level.resample_iterations": _define_integer(10, low=2),
    "ela_local.local_searches": _define_integer(None),
    "ela_local.optim_method": _define_choice("L-BFGS-B", "Nelder-Mead"),
    "ela_local.optim.lower": _define_array(None),
    "ela_local.optim.upper": _define_array(None),
    "ela_local.clust_method": _define_choice("single", "complete", "average", "centroid", "median", "ward"),
    "ela_local.clust_cut_function": Control(
        lambda heights: 0.01, "a function of the merge heights", callable
    ),
    "ela_local.sample_seed": _define_integer(None, low=0),
    "gcm.approaches": _define_subset("min", "mean", "near"),
    "gcm.cf_power": _define_integer(None),
    "ic.epsilon": _define_array(np.append(0, np.logspace(-5, 15, 1000)), 0),
    "ic.sorting": _define_choice("nn", "random"),
    "ic.nn.start": _define_integer(None, low=0),
    "ic.seed": _define_integer(None, low=0),
    "ic.settling_sensitivity": _define_number(0.05),
    "ic.info_sensitivity": _define_number(0.5, -1, 1),
    "nbc.dist_tie_breaker": _define_choice("sample", "first", "last"),
    **{f"pca.{matrix}": _define_number(0.9, 0, 1) for matrix in ("cov_x", "cor_x", "cov_init", "cor_init")},
    **{f"{name}.dist_method": _define_choice(*METRICS) for name in ("cm_conv", "disp", "nbc")},
    **{f"{name}.minkowski_p": _define_number(2.0, 1) for name in ("cm_conv", "disp", "nbc")},
}
DEFAULTS = {name: control.default for name, control in CONTROLS.items()}

# These configure flacco's speed, its messages or a defect that this implementation does not have.
IGNORED_CONTROLS = {
    *(
        "cm_conv.fast_k",
        "nbc.fast_k",
        "ic.nn.neighborhood",
        "ela_level.parallelize",
        "bt.base",
        "bt.max_depth",
    ),
    *("cm_angle.show_warnings", "cm_grad.show_warnings", "ic.show_warnings", "ela_level.resample_info"),
    *("show_progress", "ela_curv.eps", "ela_curv.zero_tol"),
}


def check_controls(overrides: Controls | None) -> Controls:
    """Validate `overrides` and merge them with the defaults."""
    controls = dict(DEFAULTS)
    for name, value in (overrides or {}).items():
        if name in IGNORED_CONTROLS:
            continue
        if name not in CONTROLS:
            suggestions = get_close_matches(str(name), CONTROLS, n=3) or CONTROLS
            raise ValueError(f"unknown control {name!r}. Did you mean one of {', '.join(suggestions)}?")
        control = CONTROLS[name]
        try:
            is_valid = bool(control.is_valid(value))
        except TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError(f"the control {name} is {value!r}, but must be {control.expected}")
        controls[name] = control.convert(value)
    return controls


def get_minkowski_exponent(controls: Controls, set_name: str) -> float:
    """Return the exponent p of the distances that the feature set `set_name` uses."""
    return METRICS[controls[f"{set_name}.dist_method"]] or controls[f"{set_name}.minkowski_p"]
