"""The entry points `minimize` and `Optimizer`."""
