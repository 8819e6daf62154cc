"""The handling of Ctrl-C, so that it loses no finished evaluation."""

import signal
import sys
import threading
from types import FrameType
from typing import Self

from hybridopt.core.result import Status
from hybridopt.engine.engine import Engine


class InterruptGuard:
    """Defers a SIGINT that arrives between the end of an evaluation and its entry in the archive.

    Anywhere else, and the second time, it raises at once. A signal handler of the user's stays in place.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self.is_interrupted = engine, False
        self._loop_frame: FrameType | None = None

    def __enter__(self) -> Self:
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._loop_frame = sys._getframe(1)
            signal.signal(signal.SIGINT, self._handle_signal)
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        if self._loop_frame:
            if signal.getsignal(signal.SIGINT) == self._handle_signal:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self._loop_frame = None
        if self.is_interrupted and exception_type is None:
            raise KeyboardInterrupt

    def _handle_signal(self, _: int, frame: FrameType | None) -> None:
        while frame and frame is not self._loop_frame:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package not in ("hybridopt", "numpy") or frame.f_code is Engine.ask.__code__:
                raise KeyboardInterrupt
            frame = frame.f_back
        if self.is_interrupted:
            raise KeyboardInterrupt
        self.is_interrupted = True
        self._engine.request_stop(Status.UNFINISHED)
