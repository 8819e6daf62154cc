"""Calls of user code: serially, in processes, on an executor or in batches."""
