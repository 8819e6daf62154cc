"""Warnings in the format of the command's error messages."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def print_warnings(subcommand: str) -> Iterator[None]:
    """Print each warning of the block to stderr as one line, without a source location."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught_warnings:
        yield
    for warning in caught_warnings:
        print_warning(subcommand, str(warning.message))


def print_warning(subcommand: str, message: str) -> None:
    print(f"hybridopt {subcommand}: warning: {message}", file=sys.stderr)
