"""Measurement of the solver portfolio, and training of the selectors that `minimize` uses."""
