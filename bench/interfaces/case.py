"""One row of the table of interfaces."""

from collections.abc import Callable
from typing import NamedTuple

#: Given a size, performs the imports and the setup, and returns the call to time.
CallFactory = Callable[[int], Callable[[], object]]


class Case(NamedTuple):
    name: str
    peer_name: str
    sizes: tuple[int, ...]
    create_call: CallFactory
    create_peer_call: CallFactory | None = None
