"""The one source of time, passed to whatever waits so that tests can hurry it."""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def monotonic_s(self) -> float:
        """For deadlines: a Pi's wall clock is wrong at boot, and then jumps."""
        return time.monotonic()

    def now(self) -> datetime:
        return datetime.now(UTC)

    def wait(self, event: threading.Event, duration_s: float) -> bool:
        """Sleep, but wake and return True as soon as `event` is set."""
        return event.wait(duration_s)
