"""Training, validation, storage and application of algorithm selectors.

Names are imported on first use, so that applying a stored selector does not import scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hybridopt._models.selector import Selector
    from hybridopt.selectors.aslib import read_scenario, write_scenario
    from hybridopt.selectors.learner import Learner
    from hybridopt.selectors.performance import as_table
    from hybridopt.selectors.portfolio_training.training import train
    from hybridopt.selectors.report import write_index, write_report
    from hybridopt.selectors.scenario import FeatureStep, Scenario
    from hybridopt.selectors.study import Study, evaluate
    from hybridopt.selectors.table import Table
    from hybridopt.selectors.validation import CrossValidationResult, cross_validate, learn

__all__ = [
    "CrossValidationResult",
    "FeatureStep",
    "Learner",
    "Scenario",
    "Selector",
    "Study",
    "Table",
    "as_table",
    "cross_validate",
    "evaluate",
    "learn",
    "read_scenario",
    "train",
    "write_index",
    "write_report",
    "write_scenario",
]

_MODULE_BY_NAME = {
    "CrossValidationResult": ".validation",
    "FeatureStep": ".scenario",
    "Learner": ".learner",
    "Scenario": ".scenario",
    "Selector": "hybridopt._models.selector",
    "Study": ".study",
    "Table": ".table",
    "as_table": ".performance",
    "cross_validate": ".validation",
    "evaluate": ".study",
    "learn": ".validation",
    "read_scenario": ".aslib",
    "train": ".portfolio_training.training",
    "write_index": ".report",
    "write_report": ".report",
    "write_scenario": ".aslib",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
