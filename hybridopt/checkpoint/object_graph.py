"""The conversion of the search's objects to JSON and raw arrays, and back.

Unlike a pickle, the data cannot name a function or call a constructor. Besides built-in containers, it can
only create instances of the classes of `STATE_PACKAGES`, and set their attributes.
"""

import importlib
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

STATE_PACKAGES = tuple(
    f"hybridopt.{name}." for name in ("core", "_models", "numerics", "portfolio", "scheduling", "engine")
)
JSON_TYPES = {type(None), bool, int, float, str}
COLLECTION_TYPES: dict[str, Any] = {cls.__name__: cls for cls in (list, tuple, set, frozenset)}
MAPPING_TYPES: dict[str, Any] = {cls.__name__: cls for cls in (dict, Counter, OrderedDict)}
DEFAULT_FACTORIES: dict[str, Any] = {cls.__name__: cls for cls in (int, float, list, set, dict)}


class GraphEncoder:
    """An object becomes a list of its kind and its contents, or a reference to its first occurrence.

    The `external_objects` are only referred to. The arrays' bytes are collected in `buffers`.
    """

    def __init__(self, external_objects: Sequence[object]) -> None:
        self.buffers: list[bytes] = []
        self._objects = list(external_objects)  # they are kept alive, so that no id is reused
        self._index_by_id = {id(value): index for index, value in enumerate(external_objects)}

    def encode_value(self, value: Any) -> Any:
        """Raises TypeError for an object that is not data, such as a generator or a function."""
        if type(value) in JSON_TYPES:
            return value
        if id(value) in self._index_by_id:
            return ["reference", self._index_by_id[id(value)]]
        self._index_by_id[id(value)] = len(self._objects)
        self._objects.append(value)
        return self._encode_object(value)

    def _encode_object(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls in COLLECTION_TYPES.values():
            return [cls.__name__, self._encode_items(value)]
        if cls in MAPPING_TYPES.values():
            return [cls.__name__, self._encode_items(value), self._encode_items(value.values())]
        if cls is defaultdict and value.default_factory in DEFAULT_FACTORIES.values():
            return ["defaultdict", value.default_factory.__name__, self.encode_value(dict(value))]
        if cls is deque:
            return ["deque", self._encode_items(value), value.maxlen]
        if cls is bytes:
            return ["bytes", value.hex()]
        if isinstance(value, np.number | np.bool_):
            return ["scalar", value.dtype.str, value.tobytes().hex()]
        if cls is np.ndarray and value.dtype.kind in "biuf":
            order = "F" if np.isfortran(value) else "C"  # it determines the rounding of BLAS
            self.buffers.append(value.tobytes(order))
            return ["array", value.dtype.str, value.shape, order]
        if not cls.__module__.startswith(STATE_PACKAGES):
            raise TypeError(f"a {cls.__module__}.{cls.__qualname__} cannot be encoded")
        if isinstance(value, Enum):
            return ["enum", cls.__module__, cls.__qualname__, value.name]
        if isinstance(value, tuple):
            return ["namedtuple", cls.__module__, cls.__qualname__, self._encode_items(value)]
        return ["instance", cls.__module__, cls.__qualname__, self.encode_value(value.__getstate__())]

    def _encode_items(self, items: Iterable[Any]) -> list[Any]:
        return list(items) if set(map(type, items)) <= JSON_TYPES else list(map(self.encode_value, items))


class GraphDecoder:
    """The inverse of a `GraphEncoder`. `array_data` is the concatenation of its buffers."""

    def __init__(self, external_objects: Sequence[object], array_data: bytes) -> None:
        self._objects = dict(enumerate(external_objects))
        self._object_count = len(external_objects)
        self._array_data, self._array_offset = array_data, 0

    def decode_value(self, node: Any) -> Any:
        """A reference cycle must return to an instance, since a container is created after its items."""
        if type(node) is not list:
            return node
        if node[0] == "reference":
            return self._objects[node[1]]
        index, self._object_count = self._object_count, self._object_count + 1
        self._objects[index] = value = self._decode_object(node, index)
        return value

    def _decode_object(self, node: list[Any], index: int) -> Any:
        match node:
            case [kind, items] if kind in COLLECTION_TYPES:
                return COLLECTION_TYPES[kind](self._decode_items(items))
            case [kind, keys, values] if kind in MAPPING_TYPES:
                pairs = zip(self._decode_items(keys), self._decode_items(values), strict=True)
                return MAPPING_TYPES[kind](dict(pairs))
            case ["defaultdict", factory_name, mapping]:
                return defaultdict(DEFAULT_FACTORIES[factory_name], self.decode_value(mapping))
            case ["deque", items, max_length]:
                return deque(self._decode_items(items), max_length)
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["scalar", dtype, text]:
                return np.frombuffer(bytes.fromhex(text), dtype)[0]
            case ["array", dtype, shape, order]:
                array = np.frombuffer(self._array_data, dtype, math.prod(shape), self._array_offset)
                self._array_offset += array.nbytes
                return array.reshape(shape, order=order).copy(order)
            case ["enum", module_name, class_name, name]:
                return _find_class(module_name, class_name).__members__[name]
            case ["namedtuple", module_name, class_name, items]:
                return tuple.__new__(_find_class(module_name, class_name), self._decode_items(items))
            case ["instance", module_name, class_name, state]:
                self._objects[index] = instance = object.__new__(_find_class(module_name, class_name))
                _set_state(instance, self.decode_value(state))
                return instance
        raise ValueError(f"a node has the unknown kind {node[0]!r}")

    def _decode_items(self, items: list[Any]) -> list[Any]:
        return list(map(self.decode_value, items)) if list in set(map(type, items)) else items


def _find_class(module_name: str, class_name: str) -> Any:
    if module_name.startswith(STATE_PACKAGES):
        cls = getattr(importlib.import_module(module_name), class_name, None)
        if isinstance(cls, type) and cls.__module__ == module_name:
            return cls
    raise ValueError(f"{module_name}.{class_name} is not a class of the search's state")


def _set_state(instance: Any, state: Any) -> None:
    """By default, `__getstate__` returns None, a dict, or a pair of those if the class has slots."""
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
        return
    for attributes in state if isinstance(state, tuple) else [state]:
        for name, value in (attributes or {}).items():
            object.__setattr__(instance, name, value)
