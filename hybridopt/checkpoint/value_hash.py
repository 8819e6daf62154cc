"""Hashes of Python values and functions that are equal in every process if the contents are equal."""

import dataclasses
import datetime
import enum
import functools
import hashlib
import numbers
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hybridopt.core.objective import ExternalObjective

MAX_OBJECT_COUNT = 5_000_000
MAX_PATH_LENGTH = 1000
MANTISSA_BITS = 32  # of the floats of a rounded hash, since another BLAS may have computed them
LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
SCALAR_TYPES = (str, bytes, numbers.Number, types.NoneType, types.EllipsisType, range, slice, enum.Enum)
TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta)


def hash_data(value: object) -> str:
    """Hash the plain data in a value, with floats rounded. Code and other objects contribute a constant."""
    return _ValueHasher(is_exact=False).compute_digest(value)


def hash_exactly(value: object) -> tuple[str | None, list[str]]:
    """Hash a value with the code and the data that it refers to. Also return the files that it names.

    The hash is None if some part, such as an open connection, has no state that can be read.
    """
    hasher = _ValueHasher(is_exact=True)
    try:
        return hasher.compute_digest(value), sorted(hasher.file_paths)
    except Exception:  # from any object's `__reduce_ex__`, or a RecursionError
        return None, []


class _ValueHasher:
    def __init__(self, is_exact: bool) -> None:
        self._is_exact = is_exact
        self._digests: dict[int, tuple[object, str]] = {}  # the reference keeps the id from being reused
        self.file_paths: set[str] = set()

    def compute_digest(self, value: object) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float):
            return self._round_floats(np.array(value)).item().hex()
        if isinstance(value, SCALAR_TYPES + TIME_TYPES) and not isinstance(value, str):
            return repr(value)
        if id(value) not in self._digests:
            if self._is_exact and len(self._digests) > MAX_OBJECT_COUNT:
                raise OverflowError
            self._digests[id(value)] = value, "cycle"
            digest = hashlib.sha256()
            for part in self._split_value(value):
                digest.update(
                    part if isinstance(part, np.ndarray) else f"{self._digest_part(part)},".encode()
                )
            self._digests[id(value)] = value, digest.hexdigest()[:16]
        return self._digests[id(value)][1]

    def _digest_part(self, part: object) -> str:
        return repr(part) if isinstance(part, str) else ",".join(map(self.compute_digest, part))  # type: ignore[call-overload]

    def _split_value(self, value: Any) -> list[Any]:
        """Return parts of three types: text, contiguous arrays of bytes, and iterables of further values."""
        if isinstance(value, str | os.PathLike):
            text = os.fsdecode(value)
            if self._is_exact and len(text) < MAX_PATH_LENGTH and os.path.isfile(text):
                self.file_paths.add(text)
            return [text]
        if isinstance(value, np.ndarray):
            return self._split_array(value)
        if isinstance(value, list | tuple):
            return ["sequence", value]
        if isinstance(value, Mapping):
            return ["mapping", *sorted(self._digest_part(item) for item in value.items())]
        if isinstance(value, Set):
            return ["set", *sorted(map(self.compute_digest, value))]
        if issparse(value):
            matrix = value.tocoo(copy=True)
            matrix.sum_duplicates()
            return ["sparse", [matrix.shape, np.array(matrix.coords, dtype=np.int64), matrix.data]]
        if (pandas := sys.modules.get("pandas")) and isinstance(
            value, pandas.DataFrame | pandas.Series | pandas.Index
        ):
            if isinstance(value, pandas.DataFrame):
                return ["table", [value.index], *value.items()]
            return ["column", [value.to_numpy(), getattr(value, "index", None)]]
        is_record = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
        if self._is_exact:
            return self._split_object(value)
        return (
            ["record", [vars(value)]]
            if is_record and not callable(value) and hasattr(value, "__dict__")
            else ["object"]
        )

    def _split_array(self, array: np.ndarray) -> list[Any]:
        mask = [np.ma.getmaskarray(array)] if np.ma.isMaskedArray(array) else []
        data = np.asarray(array)
        if data.dtype.kind not in "biufcmM":
            return [str(data.shape), data.ravel().tolist(), mask]
        data = self._round_floats(data) if data.dtype.kind == "f" else data
        return [f"{data.dtype}{data.shape}", np.ascontiguousarray(data).reshape(-1).view(np.uint8), mask]

    def _round_floats(self, array: np.ndarray) -> np.ndarray:
        if self._is_exact:
            return array
        mantissas, exponents = np.frexp(array.astype(float))
        return np.asarray(np.ldexp(np.rint(mantissas * 2.0**MANTISSA_BITS), exponents - MANTISSA_BITS) + 0.0)

    def _split_object(self, value: Any) -> list[Any]:
        """A library's code counts by its name, and the user's by its bytecode and what that refers to."""
        if isinstance(value, ExternalObjective):
            return [[value.get_identity()]]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, types.CodeType):
            return [value.co_code.hex(), " ".join(value.co_names), value.co_consts]
        if isinstance(value, types.FunctionType):
            return self._split_function(value)
        if isinstance(value, types.MethodType):
            return [[value.__func__, value.__self__]]
        if isinstance(value, staticmethod | classmethod):
            return [[value.__func__]]
        if isinstance(value, property | functools.cached_property):
            return [[value.fget if isinstance(value, property) else value.func]]
        if isinstance(value, type):
            if _is_library_module(sys.modules.get(value.__module__)):
                return [f"{value.__module__}.{value.__qualname__}"]
            members = {
                name: member for name, member in vars(value).items() if _is_defined_member(name, member)
            }
            return [[members, value.__bases__]]
        # A library's wrapper, such as a cache or a function compiled by numba.
        if hasattr(value, "__wrapped__") and _is_library_module(sys.modules.get(type(value).__module__)):
            return [[value.__wrapped__]]
        reduction = value.__reduce_ex__(4)
        if isinstance(reduction, str):
            return [reduction]
        return [[type(value), *(list(part) if isinstance(part, Iterator) else part for part in reduction)]]

    def _split_function(self, function: types.FunctionType) -> list[Any]:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if function.__code__.co_filename.startswith(LIBRARY_DIRECTORIES):
            return [f"{function.__module__}.{function.__qualname__}", cells]
        names = sorted(set(_iterate_names(function.__code__)))
        references = {name: function.__globals__[name] for name in names if name in function.__globals__}
        modules = [value for value in [*references.values(), *cells] if isinstance(value, types.ModuleType)]
        attributes = [
            {name: vars(module)[name] for name in names if name in vars(module)}
            for module in modules
            if not _is_library_module(module)
        ]
        defaults = function.__defaults__, function.__kwdefaults__
        return [[function.__code__, cells, defaults, references, attributes]]


def _iterate_names(code: types.CodeType) -> Iterable[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iterate_names(constant)


def _is_library_module(module: types.ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    return (getattr(module, "__file__", None) or LIBRARY_DIRECTORIES[0]).startswith(LIBRARY_DIRECTORIES)


def _is_defined_member(name: str, member: object) -> bool:
    """Exclude what Python adds to a class, such as its line number and its slots."""
    is_special = name.startswith(("__", "_abc_"))
    return isinstance(member, types.FunctionType) or not (
        is_special or isinstance(member, types.MemberDescriptorType)
    )
