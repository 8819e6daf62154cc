"""Seeded synthetic problems, on which the selector is trained."""

from hybridopt.problems.generator import FAMILIES, GeneratedProblem, generate

__all__ = ["FAMILIES", "GeneratedProblem", "generate"]
