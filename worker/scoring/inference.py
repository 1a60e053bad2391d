"""What each move of a journey tells the model, as tasks for its kernels."""

from collections.abc import Callable
from functools import partial
from struct import Struct

from model import buffers
from model.considered import NO_LIST, Listed
from model.facts import Facts
from model.online.filter import Filter
from worker.domain.domain import Domain
from worker.events.event import SECOND, Event, EventKey
from worker.fitted import Model
from worker.journeys.tally import Tally, without_history
from worker.journeys.tracker import Move
from worker.scoring.compiled import Compiled, Other
from worker.scoring.listing import Listing, offer_named
from worker.scoring.state import OpenJourney, State
from worker.scoring.tasks import Browsing, Closing, Task

Fetch = Callable[[EventKey], Event]

_ALWAYS_COUNTED = 3
"""With more other open journeys than this, each is counted again only once it has been used or has matured
by `_STALE`. In between, its message stands for it."""
_STALE = 0.02
_NO_MESSAGE = bytearray()
_pack_facts = Struct(f"{len(Facts._fields)}d").pack  # thrice as quick as numpy at reading a named tuple


class Inference:
    def __init__(self, domain: Domain, model: Model) -> None:
        self.domain = domain
        self.model = model
        self._encoding = model.encoding
        self._shape = model.draws.shape
        self._filter = Filter(model.draws)
        self._compiled = Compiled(model, self._filter)
        self._newcomer = buffers.holding(self._filter.customer().tobytes())

    def start(self) -> State:
        return State(buffer=self._newcomer.copy())

    def observe(self, state: State, move: Move, fetch: Fetch, tasks: list[Task]) -> Browsing | Closing | None:
        """Add to `tasks` what brings the state's buffers up to this move. Gives the one that can score it."""
        tally, event, page = move.tally, move.event, move.page
        for expired in move.expired:
            self._close(state, expired, None, fetch, tasks)
        if move.facts is None:
            return self._buy(state, move, fetch, tasks)
        if page is not None and tally.pages == 1:
            state.journeys[tally.number] = self._begin(tally)
        # After a silence, the other journeys have gone unbought for longer.
        if state.attended != tally.number or tally.depth == 1:
            self._attend(state, tally, tasks)
        journey, top = state.journeys[tally.number], 0
        if page is None:
            offer_id = offer_named(event)
            chosen_from = self._listed(journey, move.page_key, fetch) if offer_id else NO_LIST
        else:
            chosen_from, offer_id = self._listed(journey, move.passed, fetch), b""
            if event.filters:
                self._use_filters(state, journey, event.filters, tasks)
            if tally.searches != journey.searches:
                journey.covariates = self._encoding.covariates(tally.search.values)
                journey.searches = tally.searches
            if page.size:
                if journey.latest and journey.latest.second_leg != page.second_leg:
                    journey.other_leg = journey.latest
                journey.latest = Listing.of(event, page, self._encoding)
                top = min(page.size, self.domain.considered)
        listing = journey.latest
        task = Browsing(
            self._compiled,
            state.buffer,
            journey.buffer,
            None,
            None,
            (
                tally.number,
                tally.last_event_at,
                chosen_from,
                offer_id,
                listing.listed if listing else NO_LIST,
            ),
            top,
            listing,
            _pack_facts(*(move.facts if self._shape.customers else without_history(move.facts))),
            journey.covariates,
        )
        tasks.append(task)
        return task

    def _begin(self, tally: Tally) -> OpenJourney:
        values = tally.search.values
        belief = self._filter.journey(self._encoding.encode_query(values))
        return OpenJourney(buffers.holding(belief.tobytes()), self._encoding.covariates(values), 1)

    def _attend(self, state: State, tally: Tally, tasks: list[Task]) -> None:
        state.attended, state.journeys[tally.number].message = tally.number, None
        if len(state.journeys) == 1 or not self._shape.customers:
            return
        now = state.tracker.totals.last_at
        starts = {each.number: each.started_at for each in state.tracker.open}
        numbers = [number for number in state.journeys if number != tally.number]
        shares = self.model.delays.each_matured([(now - starts[number]) / SECOND for number in numbers])
        others = []
        for number, matured in zip(numbers, shares.tolist(), strict=True):
            journey, afresh = state.journeys[number], True
            if len(numbers) <= _ALWAYS_COUNTED:
                journey.message = None
            elif afresh := journey.message is None or matured - journey.matured > _STALE:
                journey.message, journey.matured = bytearray(self._compiled.gaussian_bytes), matured
            others.append(Other(journey.buffer, matured, journey.message or _NO_MESSAGE, afresh))
        tasks.append(partial(self._compiled.count_others, state.buffer, others))

    def _use_filters(self, state: State, journey: OpenJourney, names: list[str], tasks: list[Task]) -> None:
        for index in self._encoding.filters_in(names):
            if index not in journey.filters:
                journey.filters += (index,)
                probit = self._filter.probits[index]
                tasks.append(partial(self._compiled.use_filter, state.buffer, journey.buffer, probit))

    def _listed(self, journey: OpenJourney, key: EventKey | None, fetch: Fetch) -> Listed:
        if key is None or journey.latest is None:
            return NO_LIST
        if listing := journey.listing_of(key):
            return listing.listed
        event = fetch(key)
        return Listing.of(event, self.domain.read(event), self._encoding).listed

    def _buy(self, state: State, move: Move, fetch: Fetch, tasks: list[Task]) -> Closing | None:
        tally = move.tally
        if move.event.offer_id is not None and self._shape.customers:
            tasks.append(
                partial(self._compiled.note_purchase, state.buffer, offer_named(move.event), tally.number)
            )
        if tally.number not in state.journeys:  # it had expired, and is already part of the customer's belief
            return None
        if state.attended != tally.number:
            self._attend(state, tally, tasks)
        return self._close(state, tally, move, fetch, tasks)

    def _close(
        self, state: State, tally: Tally, move: Move | None, fetch: Fetch, tasks: list[Task]
    ) -> Closing:
        journey, state.attended = state.journeys.pop(tally.number), -1
        purchase = False, NO_LIST, b""
        if move is not None:
            purchase = True, self._listed(journey, move.page_key, fetch), offer_named(move.event)
        unused = self._filter.probits
        if journey.filters:
            unused = unused[[index for index in range(len(unused)) if index not in journey.filters]]
        left = self._listed(journey, tally.unclicked, fetch)
        task = Closing(self._compiled, state.buffer, journey.buffer, None, None, left, unused, purchase)
        tasks.append(task)
        return task
