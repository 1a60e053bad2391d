"""Folding a customer's events into scores, for the worker, the ranking API and back-tests alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from model.arrays import Singles
from worker import packing
from worker.domain.domain import Domain
from worker.events.event import Event, EventKey
from worker.fitted import Model
from worker.journeys.history import Journey, gather
from worker.journeys.tally import Tally
from worker.journeys.tracker import Move
from worker.scores import CustomerScore, JourneyScore
from worker.scoring.explanation import Explanation
from worker.scoring.forecaster import Forecaster, Job
from worker.scoring.inference import Fetch, Inference
from worker.scoring.rehearsal import rehearse
from worker.scoring.state import State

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
        return self.event(key).offer_ids


def _no_earlier_events(key: EventKey) -> Event:
    raise KeyError(key)


class Scorer:
    """Without a model it still follows journeys, and leaves their scores empty."""

    def __init__(self, domain: Domain, model: Model | None) -> None:
        self.domain = domain
        self.model = model
        self.inference = None if model is None else Inference(domain, model)
        self.forecaster = (
            Forecaster(model, self.inference.filter.globals) if model and self.inference else None
        )

    def start(self) -> State:
        return State() if self.inference is None else State(belief=self.inference.filter.customer())

    def pack(self, state: State) -> bytes:
        return packing.encode(state)

    def unpack(self, blob: bytes) -> State:
        return _STATES.decode(blob)

    def warm_up(self) -> None:
        """Compile or load every kernel, so that the first real event does not wait for it."""
        self.domain.warm_up()
        if self.inference and self.forecaster:
            rehearse(self.inference, self.forecaster)

    def fold(
        self, state: State, events: Sequence[Event], fetch: Fetch, later: list[Job] | None = None
    ) -> CustomerScore:
        """Advance the state by events that follow `state.last`, and give each touched journey's latest score.

        How events are cut into calls changes nothing. With `later`, neither the scores nor the state may be
        used until that list has been through `complete`: a batch's kernels run quicker one after another.
        """
        inference, archive = self.inference, Archive(state, events, fetch)
        scores: dict[int, JourneyScore] = {}
        own = waiting = None
        for event in events:
            for move in state.tracker.advance(event, self.domain, archive):
                # A forecast is put off until something other than more browsing in its journey happens.
                if waiting and (move.facts is None or move.tally is not waiting.tally):
                    scores[waiting.tally.number], own = self._forecast(state, waiting)
                final = inference.observe(state, move, archive.event) if inference else None
                waiting = move if move.facts else None
                if not waiting:  # a purchase, which leaves the forecast in place
                    score, earlier = counted(move.tally), scores.get(move.tally.number)
                    if earlier:
                        score.posterior, score.forecast = earlier.posterior, earlier.forecast
                    if final is not None and self.forecaster:
                        score.posterior, own = self.forecaster.final(final)
                    scores[move.tally.number] = score
        if waiting:
            scores[waiting.tally.number], own = self._forecast(state, waiting, later)
        return CustomerScore([*scores.values()], own, state.tracker.orphans, state.tracker.unscored)

    def complete(self, later: list[Job]) -> None:
        if self.forecaster:
            self.forecaster.complete(later)

    def replay(self, events: Sequence[Event]) -> list[Trace]:
        """A customer's whole history, with the scores that each page and click had at the time."""
        state = self.start()
        scores: defaultdict[str, list[JourneyScore]] = defaultdict(list)

        def scored() -> Iterator[Move]:
            for move in self._observed(state, events, _no_earlier_events):
                if move.facts:
                    scores[move.tally.journey_id].append(self._forecast(state, move)[0])
                yield move

        return [Trace(journey, scores[journey.journey_id]) for journey in gather(events, scored())]

    def rank(self, state: State, page: Event, fetch: Fetch, explain: bool = False) -> Ranking:
        """Score a page as if it came next. The state is spoiled.

        A page that would not be scored, such as a price check, is ranked as the start of a new journey.
        """
        tracker = state.tracker
        tracker.events, tracker.ended, tracker.early = 0, [], []
        move = next(self.browse(state, [page], fetch))
        explanation = None
        if explain and self.forecaster:
            explanation = Explanation.of(self.forecaster, self.unpack(self.pack(state)), move)
        return Ranking(self._forecast(state, move)[0], explanation)

    def browse(
        self, state: State, events: Sequence[Event], fetch: Fetch = _no_earlier_events
    ) -> Iterator[Move]:
        """Advance the state, pausing after each page and click."""
        return (move for move in self._observed(state, events, fetch) if move.facts)

    def _observed(self, state: State, events: Sequence[Event], fetch: Fetch) -> Iterator[Move]:
        archive = Archive(state, events, fetch)
        for event in events:
            for move in state.tracker.advance(event, self.domain, archive):
                if self.inference:
                    self.inference.observe(state, move, archive.event)
                yield move

    def _forecast(
        self, state: State, move: Move, later: list[Job] | None = None
    ) -> tuple[JourneyScore, Singles | None]:
        score, own = counted(move.tally), None
        if self.forecaster:
            score.forecast, score.posterior, own = self.forecaster.forecast(state, move, later)
        return score, own


def counted(tally: Tally) -> JourneyScore:
    """A journey's row, without the model's scores."""
    return JourneyScore(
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
