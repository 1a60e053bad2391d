"""What each move of a journey tells the model, and what the model then expects."""

from collections.abc import Callable
from dataclasses import fields
from math import nan
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np

from model import names
from model.arrays import Singles
from model.dataset import LEAVE, NO_CLICK, NO_PURCHASE, SEARCH
from model.facts import Facts
from model.online.filter import Filter, Pending
from model.scoring import steps
from model.stage.features import Evidence
from worker.domain.domain import Domain
from worker.domain.page import Page
from worker.events.event import SECOND, Event, EventKey, Kind
from worker.fitted import Model
from worker.journeys.history import position
from worker.journeys.tally import Tally, without_history
from worker.journeys.tracker import Move
from worker.scores import Forecast, Own, Posterior
from worker.scoring.considered import NO_NAMES, Considered, Listing, name_of
from worker.scoring.state import Choice, OpenJourney, State

Fetch = Callable[[EventKey], Event]
Job = tuple[Forecast, Posterior, tuple[Any, ...]]
"""Blank scores, and the arguments of the kernel that fills them."""

_REMEMBERED = 64  # offers clicked, and offers bought
_pack_facts = Struct(f"{len(Facts._fields)}d").pack  # thrice as quick as numpy at reading a named tuple


class Inference:
    def __init__(self, domain: Domain, model: Model) -> None:
        self.domain = domain
        self.model = model
        self.encoding = model.encoding
        self.shape = model.draws.shape
        self.filter = Filter(model.draws)
        personal, contexts = self.shape.personal, np.ones(len(model.contexts), np.float32)
        self._units: Singles = np.append(
            np.tile(1 / np.append(self.encoding.scales, contexts[0]), 4), contexts
        )
        starts = range(0, 4 * personal, personal)
        self._parts = itemgetter(
            slice(4 * personal, len(self._units)), *(slice(at, at + personal - 1) for at in starts)
        )
        self._context_ids = [context.id for context in model.contexts]
        self._fitted: Any = (
            self.filter.globals,
            self.encoding.layout,
            self.encoding.itemised,
            tuple(getattr(model.visits, field.name) for field in fields(model.visits)),
            (np.atleast_3d(model.stage.moment).copy(), np.atleast_3d(model.stage.offer).copy()),
            self._units,
        )

    def rehearse(self) -> None:
        """Call the kernels that lie outside the filter, on a page of one offer, clicked and bought."""
        search = self.domain.search({})
        event, tally = (
            Event(Kind.PAGE, "", "", 0, offer_ids=[""]),
            Tally(0, "", search, search, 0, 0, 0, pages=1),
        )
        page = Page(search, "", False, 1, b'[""]', bytes(8 * len(self.encoding.offer)))
        move = Move(event, tally, event.key, [], Facts._make([1.0] * len(Facts._fields)), page)
        state = State(belief=self.filter.customer())
        self.observe(state, move, {event.key: event}.__getitem__)
        move.event, move.page = Event(Kind.CLICK, "", "", 0, offer_id=""), None
        self.observe(state, move, {event.key: event}.__getitem__)
        self._learn(state)
        self.model.stage.apply(self.expect(state, move)[-1])
        move.event = Event(Kind.PURCHASE, "", "", 0, offer_id="")
        self.observe(state, move, {event.key: event}.__getitem__)

    def observe(self, state: State, move: Move, fetch: Fetch) -> tuple[Posterior, Own] | None:
        """Update the beliefs. For a purchase, return the journey's final one."""
        tally, event = move.tally, move.event
        self._learn(state)
        for expired in move.expired:
            # No score is due, so the other open journeys need not be counted in.
            state.belief, state.attended = self.filter.attend(state.belief, ()), expired.number
            self._close(state, expired, None, fetch)
        if move.page is not None and tally.pages == 1:
            state.journeys[tally.number] = self._begin(tally)
        if event.kind is Kind.PURCHASE:
            if event.offer_id is not None and self.shape.customers:
                bought = name_of(event.offer_id), tally.number
                state.bought = names.append(state.bought, bought, _REMEMBERED, True)
            if tally.number not in state.journeys:
                return None  # it had expired, and is already part of the customer's belief
            summary = self._close(state, tally, move, fetch)
            return self._posterior(
                summary, steps.publish(summary, self._units, len(self._context_ids), summary)
            )
        if tally.depth == 1 and len(state.journeys) > 1:
            state.attended = -1  # time has passed, and the other journeys are still not bought
        journey = self._attend(state, tally)
        if move.page is None:
            self._click(state, journey, move, fetch)
            return None
        if move.passed is not None:
            self._choose(state, journey, self._listing(journey, move.passed, fetch), SEARCH)
        if tally.searches != journey.searches:
            journey.covariates, journey.searches = (
                self.encoding.covariates(tally.search.values),
                tally.searches,
            )
        if move.page.size:
            listing = Listing.of(event, move.page, self.encoding)
            journey.listings = [
                *(old for old in journey.listings if old.second_leg != listing.second_leg),
                listing,
            ]
            journey.considered.show(listing, self.domain.considered)
        for index in self.encoding.filters_in(event.filters):
            if index not in journey.filters:
                journey.filters.append(index)
                self._learn(state)
                self.filter.filter_used(state.belief, journey.belief, index)
        return None

    def forecast(
        self, state: State, move: Move, later: list[Job] | None = None
    ) -> tuple[Forecast, Posterior, Own]:
        """After a page or click. With `later`, the scores are blank and the state must be left alone, until
        that list has been through `complete`."""
        listing, arguments, out = self._arguments(state, move, False)
        visit, offers = len(self._units), len(self._units) + steps.VISIT_SCORES
        middle = (offers + len(out)) // 2
        page_id, ids = (listing.page_id, listing.ids) if listing else (None, b"[]")
        forecast = Forecast(nan, out[visit:offers], page_id, ids, out[offers:middle], out[middle:])
        posterior, own = self._posterior(out, 0)
        if later is None:
            self.complete([(forecast, posterior, arguments)])
        else:
            later.append((forecast, posterior, arguments))
        return forecast, posterior, own

    def complete(self, jobs: list[Job]) -> None:
        """Kernels run quicker one after another than by turns with the interpreter."""
        for forecast, posterior, arguments in jobs:
            forecast.p_purchase, context, _, _ = steps.foresee(*arguments)
            posterior.context_id = self._context_ids[context]

    def expect(self, state: State, move: Move) -> tuple[Posterior, Own, Listing | None, Evidence]:
        """In place of `forecast`: the latest list and the stage's input, without applying the stage."""
        listing, arguments, out = self._arguments(state, move, True)
        _, context, moment, offers = steps.foresee(*arguments)
        assert moment is not None and offers is not None
        return *self._posterior(out, context), listing, Evidence(moment, offers)

    def _arguments(
        self, state: State, move: Move, raw: bool
    ) -> tuple[Listing | None, tuple[Any, ...], Singles]:
        """The latest list, what `steps.foresee` takes, and the array that it fills."""
        assert move.facts is not None
        number, choice, state.choice = move.tally.number, state.choice, None
        journey = state.journeys[number]
        considered, listing = journey.considered, journey.listings[-1] if journey.listings else None
        listed = listing.listed if listing else (considered.table[:0], NO_NAMES, 0, False)
        out = np.empty(len(self._units) + steps.VISIT_SCORES + 2 * len(listed[1]), np.float32)
        arguments = (
            self._fitted,
            state.belief,
            journey.belief,
            choice.made if choice else (listed, considered.clicks, NO_CLICK),
            listed,
            considered.table,
            (considered.clicks, state.clicked, state.bought, number),
            _pack_facts(*(move.facts if self.shape.customers else without_history(move.facts))),
            journey.covariates,
            raw,
            out,
        )
        return listing, arguments, out

    def _posterior(self, published: Singles, context: int) -> tuple[Posterior, Own]:
        contexts, mean, sd, own_mean, own_sd = self._parts(published)
        return Posterior(contexts, self._context_ids[context], mean, sd), (own_mean, own_sd)

    def _begin(self, tally: Tally) -> OpenJourney:
        values = tally.first_search.values
        belief = self.filter.journey(self.encoding.encode_query(values))
        return OpenJourney(belief, Considered.empty(self.encoding), self.encoding.covariates(values), 1)

    def _attend(self, state: State, tally: Tally) -> OpenJourney:
        journey = state.journeys[tally.number]
        if state.attended != tally.number:
            tracker = state.tracker
            now = tracker.totals.last_at
            started = {each.number: each.started_at for each in tracker.open}
            others = [
                Pending(
                    other.belief,
                    other.considered.matrix(self.encoding),
                    self.model.delays.matured((now - started[number]) / SECOND) if number in started else 0.0,
                )
                for number, other in state.journeys.items()
                if other is not journey
            ]
            state.belief = self.filter.attend(state.belief, others)
            state.attended = tally.number
        return journey

    def _listing(self, journey: OpenJourney, key: EventKey, fetch: Fetch) -> Listing | None:
        if not journey.listings:
            return None
        for listing in journey.listings:
            if listing.key == key:
                return listing
        event = fetch(key)
        page = self.domain.read(event)
        return Listing.of(event, page, self.encoding) if page.size else None

    def _choose(self, state: State, journey: OpenJourney, listing: Listing | None, outcome: int) -> None:
        if listing is not None and self.shape.clicks:
            state.choice = Choice(listing, journey.considered.clicks, outcome)

    def _learn(self, state: State) -> None:
        if choice := state.choice:
            journey, state.choice = state.journeys[state.attended], None
            steps.learn(self.filter.globals, self.encoding.layout, state.belief, journey.belief, choice.made)

    def _click(self, state: State, journey: OpenJourney, move: Move, fetch: Fetch) -> None:
        listing = self._listing(journey, move.page_key, fetch)
        if listing is None or (offer := position(listing.offer_ids, move.event.offer_id)) < 0:
            return
        self._choose(state, journey, listing, offer)
        journey.considered.click(listing, offer)
        if self.shape.customers:
            clicked = listing.names.item(offer), move.tally.number
            state.clicked = names.append(state.clicked, clicked, _REMEMBERED, True)

    def _close(self, state: State, tally: Tally, purchase: Move | None, fetch: Fetch) -> Singles:
        journey = self._attend(state, tally)
        if tally.unclicked is not None:
            self._choose(state, journey, self._listing(journey, tally.unclicked, fetch), LEAVE)
            self._learn(state)
        bought = NO_PURCHASE
        if purchase is not None:
            listing = self._listing(journey, purchase.page_key, fetch)
            bought = journey.considered.buy(listing, purchase.event.offer_id, self.encoding)
        unused = [index for index in range(self.shape.filters) if index not in journey.filters]
        del state.journeys[tally.number]
        state.attended = -1
        return self.filter.close(
            state.belief, journey.belief, journey.considered.matrix(self.encoding), bought, unused
        )
