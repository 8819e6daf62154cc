"""The container format of stored models: an `.npz` archive of plain arrays, with a kind and a version."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
MAX_UNCOMPRESSED_BYTES = 2**30

type Arrays = Mapping[str, NDArray[Any]]


def write_model(path: str | PathLike[str], kind: str, arrays: Arrays) -> None:
    """Write `arrays` to `path` as a compressed model file of the given `kind`."""
    contents: dict[str, Any] = {"kind": kind, "version": FORMAT_VERSION, **arrays}
    with open(fspath(path), "wb") as file:  # NumPy would append ".npz" to a path
        np.savez_compressed(file, **contents)


@contextmanager
def open_model(path: str | PathLike[str], kind: str) -> Iterator[Arrays]:
    """Yield the arrays of a model file. An exception in the block becomes a ValueError that names `path`."""
    with open(fspath(path), "rb") as file:  # fspath rejects an int, which open() treats as a file descriptor
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
                    raise ValueError(
                        f"its uncompressed size exceeds the limit of {MAX_UNCOMPRESSED_BYTES >> 20} MiB"
                    )
                if any(entry.compress_type > zipfile.ZIP_DEFLATED for entry in archive.infolist()):
                    raise ValueError("its compression method is neither 'stored' nor 'deflate'")
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                if (stored_kind := read_array(arrays, "kind", np.str_).item()) != kind:
                    raise ValueError(f"its kind is {stored_kind!r}")
                if (version := read_array(arrays, "version", np.int64).item()) != FORMAT_VERSION:
                    raise ValueError(
                        f"it has format version {version}, and this release reads {FORMAT_VERSION}"
                    )
                yield arrays
        except Exception as error:  # zipfile, zlib and NumPy's header parser raise many unrelated types
            raise ValueError(f"{path} is not a usable {kind} file: {error}") from error


def read_array(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
    """Return the array `name`, after checking its `dtype` and `shape`. None in `shape` allows any length."""
    if name not in arrays:
        raise ValueError(f"it lacks the array '{name}'")
    array = arrays[name]
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if not (has_shape and array.itemsize and np.issubdtype(array.dtype, dtype)):
        raise ValueError(f"its array '{name}' has the wrong type or shape ({array.dtype}, {array.shape})")
    return array.astype(dtype, order="C")


def read_names(arrays: Arrays, name: str) -> tuple[str, ...]:
    """Return the array `name`, which must hold one or more distinct strings."""
    names = read_array(arrays, name, np.str_, None)
    if not names.size or np.unique(names).size < names.size:
        raise ValueError(f"its array '{name}' is empty or has duplicates")
    return tuple(names.tolist())
