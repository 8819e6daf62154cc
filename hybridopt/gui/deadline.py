"""The timeout and the cancellation flag of a job."""

import time

TIMEOUT = 30.0  # seconds


class Deadline:
    """Expires TIMEOUT seconds after its creation, or when another thread sets `is_cancelled`."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._end_time = time.monotonic() + TIMEOUT

    def raise_if_expired(self) -> None:
        if self.is_cancelled or time.monotonic() > self._end_time:
            raise TimeoutError(
                f"the page's timeout of {TIMEOUT:g} s expired. Reduce the size of the job, or call "
                "hybridopt.features from Python."
            )
