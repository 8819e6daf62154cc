"""Import an optional dependency, or say how to install it."""

from importlib import import_module
from types import ModuleType


def import_optional(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module.partition('.')[0]}, which comes with the '{extra}' extra. "
            f'In your clone of hybridopt, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
