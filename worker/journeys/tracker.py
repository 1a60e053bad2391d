"""Which journey each of a customer's events belongs to, decided one event at a time in bounded memory."""

from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec

from model.facts import Facts
from worker.domain.domain import Domain
from worker.domain.page import Page, Search
from worker.events.event import DAY, Event, EventKey, Kind, Order
from worker.journeys.tally import Tally, Totals, facts, journey_id

MAX_EVENTS = 10_000
"""Only a customer's first so many events are folded."""
MAX_OPEN = 24
"""Past this many open journeys, the one silent for longest ends."""
MAX_ENDED = 8
"""Ended journeys kept in mind, for price checks and for purchases that come after expiry."""
MAX_PAGES = 128
"""A click or purchase reaches this many pages back."""
MAX_SEARCHED = 16
"""A click without a page id is looked for on this many lists, since each may have to be fetched."""
MAX_ORDERS = 64
MAX_EARLY = 16
MAX_UNPAIRED = 16

_PRICE_CHECK = -1


class Archive(Protocol):
    """A customer's earlier events."""

    def event(self, key: EventKey) -> Event: ...

    def offer_ids(self, key: EventKey) -> list[str]: ...


class Move(msgspec.Struct, gc=False):
    """What an event did to its journey. The tallies go on changing: read them before the next move."""

    event: Event
    tally: Tally
    page_key: EventKey  # the page itself, or the one clicked on or bought from
    expired: list[Tally]  # other journeys, which ended unbought before this event
    facts: Facts | None = None  # None for a purchase
    page: Page | None = None  # set for a page
    passed: EventKey | None = None  # the page that this page shows was left without a click


class _Seen(msgspec.Struct, array_like=True, gc=False):
    page_id: str | None
    key: EventKey
    journey: int
    second_leg: bool
    has_offers: bool


class _Early(msgspec.Struct, array_like=True, gc=False):
    """A click or purchase stamped before its page, as happens when two clocks disagree."""

    page_id: str
    key: EventKey
    time: int


class Tracker(msgspec.Struct, array_like=True):
    last: Order | None = None
    events: int = 0
    orphans: int = 0
    unscored: int = 0
    totals: Totals = msgspec.field(default_factory=Totals)
    open: list[Tally] = []  # the most recently active last
    ended: list[Tally] = []
    search: Search | None = None
    pages: list[_Seen] = []
    early: list[_Early] = []
    orders: list[str] = []
    unpaired: list[str] = []  # recent pages and clicks that have come only once, as `_is_twin` names them

    def advance(self, event: Event, domain: Domain, archive: Archive) -> Iterator[Move]:
        """Take the customer's next event. It makes no move if it is not scored, and a page makes one more
        for each earlier click or purchase that was waiting for it."""
        self.last = event.order
        self.events += 1
        if self.events > MAX_EVENTS:
            self.unscored += 1
        elif event.kind is Kind.PAGE:
            if self._is_twin(event, event.page_id):
                self.unscored += 1
                return
            if move := self._page(event, domain):
                yield move
            for early in [each for each in self.early if each.page_id == event.page_id] if self.early else ():
                self.early.remove(early)
                if event.time - early.time <= DAY:
                    self.orphans -= 1
                    if move := self._act(archive.event(early.key), self.pages[-1], event.time, domain):
                        yield move
        elif event.kind is not Kind.IDENTIFY:
            seen = self._find_page(event, archive.offer_ids)
            if seen is None:
                self.orphans += 1
                if event.page_id is not None:
                    self.early = [*self.early[1 - MAX_EARLY :], _Early(event.page_id, event.key, event.time)]
            elif move := self._act(event, seen, event.time, domain):
                yield move

    def _page(self, event: Event, domain: Domain) -> Move | None:
        page = domain.read(event)
        search = page.search or self.search or domain.search({})
        self.search = search
        tally = _latest_match([each for each in self.open if event.time < each.expires_at], search, domain)
        if tally is None and domain.ignore_after_purchase:
            bought = [each for each in self.ended if _draws_price_checks(each, event.time)]
            if _latest_match(bought, search, domain):
                self._remember(event, page, _PRICE_CHECK)
                self.unscored += 1
                return None
        if tally is None:
            time = event.time
            tally = Tally(self.totals.journeys, journey_id(event), search.match, search, time, time, time)
            self.totals.journeys += 1
            self.open.append(tally)
        self._remember(event, page, tally.number)
        passed = tally.unclicked
        tally.count_page(event, page)
        move = self._browse(event, tally, event.key, event.time, domain)
        move.page, move.passed = page, passed
        return move

    def _act(self, event: Event, seen: _Seen, time: int, domain: Domain) -> Move | None:
        tally = next((each for each in (*self.open, *self.ended) if each.number == seen.journey), None)
        if event.kind is Kind.CLICK and tally and not tally.ended and not self._is_twin(event, seen.page_id):
            tally.count_click(event.offer_id, seen.key, seen.second_leg)
            self.totals.clicks += 1
            return self._browse(event, tally, seen.key, time, domain)
        if event.kind is Kind.PURCHASE and self._is_new_order(event) and tally and not tally.purchased:
            return self._buy(event, tally, seen.key, time, domain)
        self.unscored += 1
        return None

    def _browse(self, event: Event, tally: Tally, page: EventKey, time: int, domain: Domain) -> Move:
        self.totals.step_to(time, tally.number)
        if tally.step_to(time):
            self.totals.count_visit()
        if self.open[-1] is not tally:
            self.open.remove(tally)
            self.open.append(tally)
        _touch(tally, event, time, domain)
        expired = self._expire(time, tally)
        known = facts(tally, self.totals, len(self.open) - 1, event.kind is Kind.CLICK)
        return Move(event, tally, page, expired, known)

    def _buy(self, event: Event, tally: Tally, page: EventKey, time: int, domain: Domain) -> Move:
        self.totals.step_to(time, tally.number)
        self.totals.count_purchase()
        tally.purchased = True
        tally.step_to(time)  # a purchase after a silence is a visit too
        _touch(tally, event, time, domain)
        expired = self._expire(time, tally)
        if not tally.ended:
            self._end(tally)
        return Move(event, tally, page, expired)

    def _expire(self, time: int, active: Tally) -> list[Tally]:
        if len(self.open) == 1 and not active.ended:
            return []
        excess = len(self.open) - MAX_OPEN
        expired = [
            tally
            for index, tally in enumerate(self.open)
            if tally is not active and (tally.expires_at <= time or index < excess)
        ]
        for tally in expired:
            self._end(tally)
        return expired

    def _end(self, tally: Tally) -> None:
        self.open.remove(tally)
        tally.ended = True
        tally.clicked = []
        self.ended.append(tally)
        if len(self.ended) > MAX_ENDED:
            # A purchase that may still draw price checks is the last thing to forget.
            now = self.totals.last_at
            self.ended.remove(min(self.ended, key=lambda each: _draws_price_checks(each, now)))

    def _remember(self, event: Event, page: Page, journey: int) -> None:
        self.pages.append(_Seen(event.page_id, event.key, journey, page.second_leg, page.size > 0))
        del self.pages[:-MAX_PAGES]

    def _find_page(self, event: Event, offer_ids: Callable[[EventKey], list[str]]) -> _Seen | None:
        if event.page_id is not None:
            # Page ids are unique only under one customer id, and a merged customer has several.
            other = None
            for seen in reversed(self.pages):
                if seen.page_id == event.page_id:
                    if seen.key[0] == event.customer_id:
                        return seen
                    other = other or seen
            return other
        if event.offer_id is not None:
            lists = [seen for seen in reversed(self.pages) if seen.has_offers]
            for seen in lists[:MAX_SEARCHED] if event.kind is Kind.CLICK else lists:
                if event.offer_id in offer_ids(seen.key):
                    return seen
        return self.pages[-1] if self.pages else None

    def _is_twin(self, event: Event, page_id: str | None) -> bool:
        """Whether this page or click came already under another id, from a table or else from the topic."""
        name = f"{page_id or ''}\0{event.offer_id or ''}"
        own, twin = ("\0" + name, name) if event.inferred else (name, "\0" + name)
        if twin in self.unpaired:
            self.unpaired.remove(twin)
            return True
        self.unpaired.append(own)
        del self.unpaired[:-MAX_UNPAIRED]
        return False

    def _is_new_order(self, event: Event) -> bool:
        if event.order_id in self.orders:
            return False
        if event.order_id is not None:
            self.orders = [*self.orders[1 - MAX_ORDERS :], event.order_id]
        return True


def _latest_match(tallies: list[Tally], search: Search, domain: Domain) -> Tally | None:
    for tally in reversed(tallies):
        latest, first = tally.search.match, tally.first_match
        if domain.same_journey(latest, search.match) or (
            first != latest and domain.same_journey(first, search.match)
        ):
            return tally
    return None


def _draws_price_checks(tally: Tally, time: int) -> bool:
    """A trip stays bought until its date, however long the silence."""
    return tally.purchased and time < (tally.search.deadline or tally.expires_at)


def _touch(tally: Tally, event: Event, time: int, domain: Domain) -> None:
    tally.last_event_at = time
    tally.last_event_id = event.event_id
    tally.expires_at = time + round(domain.idle_days * DAY)
    if tally.search.deadline is not None:
        tally.expires_at = min(tally.expires_at, tally.search.deadline)
