"""The evaluation of a `fun` that yields intermediate values."""

import math
import time
from collections.abc import Iterator
from typing import Any

from hybridopt.core.evaluation import Failure
from hybridopt.core.learning_curve import LearningCurve, PruningRule, SteppedOutput
from hybridopt.core.output_parser import ExceptionTypes, parse_intermediate_value


def consume_steps(
    steps: Iterator[Any], rule: PruningRule, catch: ExceptionTypes, deadline: float = math.inf
) -> SteppedOutput:
    """Advance `steps` until it ends, fails or is pruned, and close it.

    The output is the value that a generator returns, or else the last that it yields. `deadline`, on the
    monotonic clock, ends a call that was abandoned after its timeout.
    """
    curve, output = LearningCurve(), None
    try:
        while not curve.is_pruned:
            try:
                output = next(steps)
            except StopIteration as stop:
                output = output if stop.value is None else stop.value
                break
            except catch:
                return SteppedOutput(math.nan, curve)
            if isinstance(output, Failure):
                break
            if time.monotonic() > deadline:
                return SteppedOutput(math.nan, curve)
            curve = rule.extend_curve(curve, parse_intermediate_value(output))
    finally:
        try:
            getattr(steps, "close", lambda: None)()
        except catch:
            output = math.nan
    if output is None:
        raise TypeError("fun returned a generator that yielded no value")
    return SteppedOutput(output, curve)
