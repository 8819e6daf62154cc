"""Calls to the `openml` client whose errors do not contain the API key."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from xml.parsers.expat import ExpatError

import openml
from openml.exceptions import PyOpenMLError


@contextmanager
def translate_client_errors() -> Iterator[None]:
    """Raise the client's errors as OSError, without the API key.

    The client sends the key in the URL of a GET request, and a connection error quotes that URL.
    """
    try:
        yield
    except (OSError, PyOpenMLError, ExpatError) as error:
        message = f"{type(error).__name__} in the OpenML client: {error}"
        if openml.config.apikey:
            message = message.replace(openml.config.apikey, "<API key>")
        raise OSError(message) from None


def validate_id(value: object, name: str) -> int:
    """Return `value` as an int, or raise a ValueError that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be an OpenML ID, which is a positive integer, got {value!r}")
    return int(value)
