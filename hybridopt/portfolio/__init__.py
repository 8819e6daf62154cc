"""The solvers. A solver is a generator function that makes one search; see docs/architecture.md."""

from hybridopt.portfolio.adapters import adapt_ask_tell, adapt_callback
from hybridopt.portfolio.base import Solver, SolverSpec
from hybridopt.portfolio.context import Search, SolverContext
from hybridopt.portfolio.registry import MEMBERS

__all__ = ["MEMBERS", "Search", "Solver", "SolverContext", "SolverSpec", "adapt_ask_tell", "adapt_callback"]
