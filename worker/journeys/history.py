"""A customer's whole history as journeys, for fitting and for analysis."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from model.facts import Facts
from worker.domain.domain import Domain
from worker.domain.page import Page, Search
from worker.events.event import Event, EventKey, Kind
from worker.journeys.tracker import Move, Tracker

Histories = Sequence[list[Event]]
"""Each customer's events in order, without repeats of an event id. Indexing may decode them."""


@dataclass(slots=True)
class Step:
    """A page, click or purchase within its journey."""

    event: Event
    time: int  # the event's, unless that lies before its page's
    shown: Event  # the page itself, or the one clicked on or bought from
    page: Page  # `shown`, as the domain reads it
    offer: int  # where on that page the offer clicked or bought is, or -1
    search: Search  # the journey's latest


@dataclass(slots=True)
class Browse(Step):
    """A page or click."""

    facts: Facts


@dataclass(slots=True)
class Journey:
    journey_id: str
    steps: list[Browse] = field(default_factory=list)
    purchase: Step | None = None
    expires_at: int = 0

    @property
    def started_at(self) -> int:
        return self.steps[0].time

    @property
    def last_event_at(self) -> int:
        return (self.purchase or self.steps[-1]).time


@dataclass(slots=True)
class History:
    journeys: list[Journey]  # by their start
    orphans: int
    unscored: int


class _Events:
    def __init__(self, events: Iterable[Event]) -> None:
        self._events = {event.key: event for event in events}

    def event(self, key: EventKey) -> Event:
        return self._events[key]

    def offer_ids(self, key: EventKey) -> list[str]:
        return self._events[key].offer_ids


def follow(events: Sequence[Event], domain: Domain) -> History:
    """Group one customer's events, given in order, into journeys."""
    tracker, archive = Tracker(), _Events(events)
    journeys = gather(events, (move for event in events for move in tracker.advance(event, domain, archive)))
    return History(journeys, tracker.orphans, tracker.unscored)


def gather(events: Sequence[Event], moves: Iterable[Move]) -> list[Journey]:
    """The journeys that a tracker's moves make of these events. Each move is read as it comes."""
    archive = _Events(events)
    journeys: dict[int, Journey] = {}
    pages: dict[EventKey, Page] = {}
    for move in moves:
        tally = move.tally
        if tally.number not in journeys:
            journeys[tally.number] = Journey(tally.journey_id)
        journey = journeys[tally.number]
        journey.expires_at = tally.expires_at
        if move.page is not None:
            pages[move.page_key] = move.page
        page = pages[move.page_key]
        offer = -1 if move.event.kind is Kind.PAGE else position(page.offer_ids, move.event.offer_id)
        step = move.event, tally.last_event_at, archive.event(move.page_key), page, offer, tally.search
        if move.facts is None:
            journey.purchase = Step(*step)
        else:
            journey.steps.append(Browse(*step, move.facts))
    return list(journeys.values())


def position(offer_ids: list[str], offer_id: str | None) -> int:
    """Where an offer is in a list, or -1."""
    return offer_ids.index(offer_id) if offer_id is not None and offer_id in offer_ids else -1


def shuffled(histories: Histories, seed: int) -> Iterator[list[Event]]:
    """Customers in a seeded order, so that any leading part is a fair sample."""
    return map(histories.__getitem__, random.Random(seed).sample(range(len(histories)), len(histories)))


def shuffled_journeys(histories: Histories, domain: Domain, seed: int) -> Iterator[list[Journey]]:
    return (follow(events, domain).journeys for events in shuffled(histories, seed))


def data_end(histories: Histories) -> int:
    return max((events[-1].time for events in histories if events), default=0)
