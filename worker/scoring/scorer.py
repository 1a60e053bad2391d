"""Folding a customer's events into scores, for the worker, the ranking API and back-tests alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from model.arrays import Singles
from worker import packing
from worker.domain.domain import Domain
from worker.events.event import Event, EventKey, Kind
from worker.fitted import Model
from worker.journeys.history import Journey, follow
from worker.journeys.tracker import Move
from worker.scores import CustomerScore, Forecast, JourneyScore, Posterior
from worker.scoring.explanation import Explanation
from worker.scoring.inference import Fetch, Inference
from worker.scoring.state import State

Own = list[Singles]
"""The mean and sd of a customer's own part of the preferences."""

_STATES = packing.decoder(State)


@dataclass(frozen=True)
class Trace:
    journey: Journey
    scores: list[JourneyScore]  # one for each of the journey's steps, from what was known then


@dataclass(frozen=True)
class Ranking:
    score: JourneyScore
    explanation: Explanation | None


class Archive:
    """Earlier events, from the batch or the state where possible, since fetching asks the database."""

    def __init__(self, state: State, events: Sequence[Event], fetch: Fetch) -> None:
        self._state, self._events, self._fetch = state, events, fetch
        self._known: dict[EventKey, Event] = {}

    def event(self, key: EventKey) -> Event:
        if not self._known:
            self._known = {event.key: event for event in self._events}
        if key not in self._known:
            self._known[key] = self._fetch(key)
        return self._known[key]

    def offer_ids(self, key: EventKey) -> list[str]:
        for journey in self._state.journeys.values():
            for listing in journey.listings:
                if listing.key == key:
                    return listing.offer_ids
        return self.event(key).shown


def _no_earlier_events(key: EventKey) -> Event:
    raise KeyError(key)


class Scorer:
    """Without a model it still follows journeys, and leaves their scores empty."""

    def __init__(self, domain: Domain, model: Model | None) -> None:
        self.domain = domain
        self.model = model
        self.inference = None if model is None else Inference(domain, model)

    def start(self) -> State:
        return State() if self.inference is None else State(belief=self.inference.filter.customer())

    def pack(self, state: State) -> bytes:
        return packing.encode(state)

    def unpack(self, blob: bytes) -> State:
        return _STATES.decode(blob)

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first real event does not wait for it."""
        self.domain.warm_up()
        if self.inference is not None:
            self.inference.filter.warm_up()
            self.inference.rehearse()

    def fold(self, state: State, events: Sequence[Event], fetch: Fetch) -> CustomerScore:
        """Advance the state by events that follow `state.last`, and give each touched journey's latest score.

        How events are cut into calls changes nothing.
        """
        inference, archive = self.inference, Archive(state, events, fetch)
        scores: dict[int, JourneyScore] = {}
        own = waiting = None
        for event in events:
            for move in state.tracker.advance(event, self.domain, archive):
                # A forecast is put off until something other than more browsing in its journey happens.
                if waiting and (move.facts is None or move.tally is not waiting.tally):
                    own = self._note(scores, state, waiting, None) or own
                final = inference.observe(state, move, archive.event) if inference else None
                waiting = move if move.facts else None
                if not waiting:
                    own = self._note(scores, state, move, final) or own
        if waiting:
            own = self._note(scores, state, waiting, None) or own
        mean, sd = own or (None, None)
        return CustomerScore([*scores.values()], mean, sd, state.tracker.orphans, state.tracker.unscored)

    def replay(self, events: Sequence[Event]) -> list[Trace]:
        """A customer's whole history, with the scores that each page and click had at the time."""
        state = self.start()
        traces = {journey.journey_id: Trace(journey, []) for journey in follow(events, self.domain).journeys}
        for move in self.browse(state, events):
            traces[move.tally.journey_id].scores.append(self._score(state, move, None)[0])
        return list(traces.values())

    def rank(self, state: State, page: Event, fetch: Fetch, explain: bool = False) -> Ranking:
        """Score a page as if it came next. The state is spoiled.

        A page that would not be scored, such as a price check, is ranked as the start of a new journey.
        """
        tracker = state.tracker
        tracker.events, tracker.ended, tracker.early = 0, [], []
        move = next(self.browse(state, [page], fetch))
        score, _ = self._score(state, move, None)
        return Ranking(
            score, Explanation.of(self.inference, state, move) if explain and self.inference else None
        )

    def browse(
        self, state: State, events: Sequence[Event], fetch: Fetch = _no_earlier_events
    ) -> Iterator[Move]:
        """Advance the state, pausing after each page and click."""
        archive = Archive(state, events, fetch)
        for event in events:
            for move in state.tracker.advance(event, self.domain, archive):
                if self.inference:
                    self.inference.observe(state, move, archive.event)
                if move.facts:
                    yield move

    def _note(
        self, scores: dict[int, JourneyScore], state: State, move: Move, final: Singles | None
    ) -> Own | None:
        score, own = self._score(state, move, final)
        if earlier := scores.get(move.tally.number):
            score.forecast = score.forecast or earlier.forecast
            score.posterior = score.posterior or earlier.posterior
        scores[move.tally.number] = score
        return own

    def _score(self, state: State, move: Move, summary: Singles | None) -> tuple[JourneyScore, Own | None]:
        tally = move.tally
        score = JourneyScore(
            tally.journey_id,
            tally.started_at,
            tally.last_event_at,
            tally.last_event_id,
            tally.expires_at,
            tally.purchased,
            tally.pages,
            tally.clicks,
            tally.visits,
        )
        if self.inference is None:
            return score, None
        model = self.inference.model
        if move.event.kind is not Kind.PURCHASE:
            summary, visit, listing, evidence = self.inference.expect(state, move)
            p_purchase, p_click, p_choice = model.stage.apply(evidence)
            page_id, ids = (None, b"[]") if listing is None else (listing.page_id, listing.ids)
            score.forecast = Forecast(p_purchase, visit, page_id, ids, p_click, p_choice)
        if summary is None:
            return score, None
        contexts, mean, sd, *own = self.inference.published(summary)
        score.posterior = Posterior(contexts, model.contexts[contexts.argmax()].id, mean, sd)
        return score, own
