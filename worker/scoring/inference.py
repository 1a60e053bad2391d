"""What each move of a journey tells the model."""

from collections.abc import Callable

from model import names
from model.arrays import Singles
from model.dataset import LEAVE, NO_PURCHASE, SEARCH
from model.online.filter import Filter, Pending
from model.scoring import kernels
from worker.domain.domain import Domain
from worker.events.event import SECOND, Event, EventKey, Kind
from worker.fitted import Model
from worker.journeys.history import position
from worker.journeys.tally import Tally
from worker.journeys.tracker import Move
from worker.scoring.considered import Considered, Listing, name_of
from worker.scoring.state import OpenJourney, State

Fetch = Callable[[EventKey], Event]

_REMEMBERED = 64  # offers clicked, and offers bought


class Inference:
    def __init__(self, domain: Domain, model: Model) -> None:
        self.domain = domain
        self.model = model
        self.encoding = model.encoding
        self.shape = model.draws.shape
        self.filter = Filter(model.draws)

    def observe(self, state: State, move: Move, fetch: Fetch) -> Singles | None:
        """Update the beliefs. For a purchase, return the summary of the journey's final one."""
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
            # A journey that had expired is already part of the customer's belief.
            return self._close(state, tally, move, fetch) if tally.number in state.journeys else None
        if tally.depth == 1 and len(state.journeys) > 1:
            state.attended = -1  # time has passed, and the other journeys are still not bought
        journey = self._attend(state, tally)
        if move.page is None:
            self._click(state, journey, move, fetch)
            return None
        for index in self.encoding.filters_in(event.filters) if event.filters else ():
            if index not in journey.filters:
                journey.filters.append(index)
                self.filter.filter_used(state.belief, journey.belief, index)
        if move.passed is not None:
            self._choose(state, journey, self._listing(journey, move.passed, fetch), SEARCH)
        if tally.searches != journey.searches:
            journey.covariates, journey.searches = (
                self.encoding.covariates(tally.search.values),
                tally.searches,
            )
        if move.page.size:
            listing = Listing.of(event, move.page, self.encoding)
            journey.listings = [old for old in journey.listings if old.second_leg != listing.second_leg]
            journey.listings.append(listing)
            journey.considered.show(listing, self.domain.considered)
        return None

    def _begin(self, tally: Tally) -> OpenJourney:
        values = tally.first_search.values
        belief = self.filter.journey(self.encoding.encode_query(values))
        return OpenJourney(belief, Considered.empty(self.encoding), self.encoding.covariates(values), 1)

    def _attend(self, state: State, tally: Tally) -> OpenJourney:
        if state.attended != tally.number:
            state.belief = self.filter.attend(state.belief, self._pending(state, tally))
            state.attended = tally.number
        return state.journeys[tally.number]

    def _pending(self, state: State, tally: Tally) -> list[Pending]:
        others = {number: other for number, other in state.journeys.items() if number != tally.number}
        pending = []
        if others:
            now = state.tracker.totals.last_at
            ages = {each.number: (now - each.started_at) / SECOND for each in state.tracker.open}
            shares = self.model.delays.each_matured([ages[number] for number in others]).tolist()
            for other, share in zip(others.values(), shares, strict=True):
                pending.append(Pending(other.belief, other.considered.matrix(self.encoding), share))
        return pending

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
            state.choice = listing.listed, journey.considered.clicks, outcome

    def _learn(self, state: State) -> None:
        if choice := state.choice:
            journey, state.choice = state.journeys[state.attended], None
            kernels.learn(self.filter.globals, self.encoding.layout, state.belief, journey.belief, choice)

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
