"""Histories that are decoded, and read by the domain, once for all of a refit's passes."""

from copy import copy

from msgspec.structs import replace

from worker.core.journeys.hindsight import Lazy
from worker.core.journeys.history import Histories
from worker.domain.domain import Domain
from worker.events.event import Event, PageView

KEPT_BYTES = 400_000_000
_EVENT_BYTES = 800  # beside its offers
_MOST_EVENTS = 150_000  # with more, they are small and quick to decode, and the calibrator needs the memory


def read_pages(events: list[Event], domain: Domain) -> list[Event]:
    """Copies of the pages that carry the domain's reading, and so are of no use under another domain."""
    return [
        replace(each, reading=domain.read(each)) if isinstance(each, PageView) else each for each in events
    ]


def with_readings(histories: Histories, domain: Domain) -> Histories:
    return Lazy(len(histories), lambda index: read_pages(histories[index], domain))


class Readings:
    """Keeps customers' events with pages condensed. Once `room` is used, the rest are decoded each time."""

    def __init__(self, histories: Histories, domain: Domain, room: int = KEPT_BYTES) -> None:
        self._histories, self._room = with_readings(histories, domain), room
        self._kept: dict[int, list[Event]] = {}
        self._events = 0

    @property
    def whole(self) -> Histories:
        """With pages' queries and offers as they were sent."""
        return Lazy(len(self._histories), self._decode)

    @property
    def condensed(self) -> Histories:
        """Pages may have their reading alone."""
        return Lazy(len(self._histories), lambda index: self._kept.get(index) or self._decode(index))

    def _decode(self, index: int) -> list[Event]:
        events = self._histories[index]
        if self._room > 0 and self._events < _MOST_EVENTS and index not in self._kept:
            self._kept[index] = list(map(copy, events))
            self._events += len(events)
            self._room -= _EVENT_BYTES * len(events)
            for event in self._kept[index]:
                if isinstance(event, PageView) and (reading := event.reading):
                    event.condense(reading)
                    self._room -= len(reading.ids) + len(reading.cells) + len(reading.itineraries)
        return events
