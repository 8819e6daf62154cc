"""The optimizers of `scipy.optimize`, with their signatures and results, all run by hybridopt."""

from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeResult, OptimizeWarning

from hybridopt.scipy._basinhopping import basinhopping
from hybridopt.scipy._curve_fit import curve_fit
from hybridopt.scipy._differential_evolution import differential_evolution
from hybridopt.scipy._direct import direct
from hybridopt.scipy._dual_annealing import dual_annealing
from hybridopt.scipy._least_squares import least_squares
from hybridopt.scipy._minimize import method, minimize
from hybridopt.scipy._minimize_scalar import minimize_scalar
from hybridopt.scipy._shgo import shgo

__all__ = [
    "Bounds",
    "LinearConstraint",
    "NonlinearConstraint",
    "OptimizeResult",
    "OptimizeWarning",
    "basinhopping",
    "curve_fit",
    "differential_evolution",
    "direct",
    "dual_annealing",
    "least_squares",
    "method",
    "minimize",
    "minimize_scalar",
    "shgo",
]
