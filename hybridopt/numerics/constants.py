"""Floating-point constants."""

import sys

EPS = sys.float_info.epsilon
TINY = 1e-300  # added to a divisor or to the argument of a logarithm that may be 0
HUGE = 1e300  # replaces an infinite value that takes part in sums
