"""From a record, as it lies in the topic or a file, to the events that it holds."""

import time
from collections.abc import Mapping, Sequence

from worker.events.event import DAY, SECOND, Event
from worker.events.failures import Rejected, Unavailable
from worker.events.fields import time_text
from worker.events.native import decode

__all__ = ["Headers", "Reader", "Rejected", "Unavailable"]

Headers = Sequence[tuple[str, str | bytes | None]] | Mapping[str, str | bytes | None] | None


class Reader:
    def __init__(self, mapping: str | None = None, registry_url: str | None = None) -> None:
        self.columns: dict[str, str] = {}

    def read(self, raw: bytes, headers: Headers = None) -> list[tuple[Event, bytes]]:
        """Each event with the native body to store. Raises `Rejected`."""
        event = decode(raw)
        if event.time > time.time() * SECOND + DAY:
            detail = f"{time_text(event.time)} is more than a day ahead of this machine's clock"
            raise Rejected("time in the future", detail, event.customer_id)
        return [(event, raw)]
