"""The data types of an optimization run."""
