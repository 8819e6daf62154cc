"""A black-box optimizer that chooses its own algorithm."""

import importlib
from typing import TYPE_CHECKING, Any

from hybridopt.api.minimize import minimize
from hybridopt.api.minimize_multiobjective import minimize_multiobjective
from hybridopt.api.minimize_residuals import minimize_residuals
from hybridopt.api.optimizer import Optimizer
from hybridopt.core.fit_result import FitResult
from hybridopt.core.front_result import FrontResult
from hybridopt.core.history import History
from hybridopt.core.parameters import Choice, Integer, Real
from hybridopt.core.result import Result, Status

if TYPE_CHECKING:
    from hybridopt.scipy import method

__version__ = "0.2.0.dev0"

__all__ = [
    "Choice",
    "FitResult",
    "FrontResult",
    "History",
    "Integer",
    "Optimizer",
    "Real",
    "Result",
    "Status",
    "method",
    "minimize",
    "minimize_multiobjective",
    "minimize_residuals",
]


def __getattr__(name: str) -> Any:
    """The adapters for SciPy load on first use, since they import all the solvers."""
    if name not in ("method", "scipy"):
        raise AttributeError(f"module 'hybridopt' has no attribute {name!r}")
    adapters = importlib.import_module("hybridopt.scipy")
    return adapters if name == "scipy" else adapters.method
