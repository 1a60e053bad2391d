"""Folding a customer's events into scores, for the worker, the ranking API and back-tests alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

import msgspec
from msgspec.structs import replace

from model.scoring.script import Script
from worker.common import packing
from worker.common.portions import chunks
from worker.core.choices import Fetch
from worker.core.fitted import Model
from worker.core.journeys.history import History, Journey, follow
from worker.core.journeys.transitions import Browsed, Paid, Transition
from worker.core.reasons.features import Features
from worker.core.reasons.offers import OfferReasons
from worker.core.scores import CustomerScore, JourneyScore, counted
from worker.core.scoring import publishing
from worker.core.scoring.advice import Adviser
from worker.core.scoring.explanation import Explanation
from worker.core.scoring.inference import Inference, Outlook, Question, answers, latest_of
from worker.core.scoring.prices import price_column
from worker.core.scoring.state import State
from worker.domain.domain import Domain
from worker.events.event import Click, Event, EventKey, PageView, Purchase, offers_shown
from worker.events.reading import PageReading

_STATES = packing.decoder(State)
_TRACED_AT_ONCE = 32  # customers


class Progress(msgspec.Struct, gc=False):
    """A run of one customer's events. `Scorer.follow` adds to it, and `Scorer.learn` completes it."""

    state: State
    script: Script = msgspec.field(default_factory=Script)  # what the state's beliefs have still to learn
    questions: list[Question] = []  # the scores that it asks for
    outlooks: list[Outlook] = []  # the answers to earlier questions

    @property
    def size(self) -> int:
        """A measure of the memory that learning and scoring it take, in the units of `ROWS_AT_ONCE`."""
        size = self.script.size + len(self.state.beliefs) // 1024
        for each in self.outlooks:
            size += each.listing.size if each.listing else 0
        return size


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
        return self._state.offer_ids(key) or offers_shown(self.event(key))


class Scorer:
    """Without a model it still follows journeys, and leaves their scores empty."""

    def __init__(self, domain: Domain, model: Model | None) -> None:
        self.domain = domain
        self.model = model
        self.inference = None if model is None else Inference(domain, model)
        self._price_column = price_column(domain, model.encoding) if model else None
        self._adviser = Adviser(model, model.discounts) if model and model.discounts else None

    @cached_property
    def features(self) -> Features:
        assert self.model and self.inference
        return Features(self.model, self.inference.engine)

    @cached_property
    def offer_reasons(self) -> OfferReasons:
        return OfferReasons(self.features)

    def start(self) -> State:
        return State()

    def pack(self, state: State) -> bytes:
        return packing.encode(state)

    def unpack(self, blob: bytes) -> State:
        return _STATES.decode(blob)

    def warm_up(self) -> None:
        """Compile or load every kernel on a made-up customer, so that no real event waits for one."""
        self.domain.warm_up()
        self.trace(_rehearsal(self.domain))

    def follow(self, progress: Progress, events: Sequence[Event], fetch: Fetch, scored: bool = True) -> None:
        """Take events that follow `state.last`. If `scored`, ask for the scores of the journeys that change.

        The state is whole again only after `learn`. How events are cut into calls changes nothing.
        """
        state = progress.state
        archive, tracker, domain = Archive(state, events, fetch), state.tracker, self.domain
        transitions = [each for event in events for each in tracker.advance(event, domain, archive)]
        last = {each.journey.number: each for each in transitions if isinstance(each, Browsed)}
        for each in transitions:
            wanted = last.get(each.journey.number) is each or isinstance(each, Paid)
            self._observe(progress, each, archive.event, scored and wanted, True)
            if progress.script.size >= publishing.ROWS_AT_ONCE:  # each click on an old page adds that page
                self.learn([progress])

    def learn(self, customers: Sequence[Progress]) -> None:
        """Bring the states up to their scripts, in one call of the model, and answer the questions.

        If it raises, nothing has changed.
        """
        questions = [question for each in customers for question in each.questions]
        if self.inference:
            learned = self.inference.engine.learn(
                [each.state.beliefs for each in customers], [each.script for each in customers]
            )
            outlooks = answers(learned, questions)
            for each, beliefs in zip(customers, learned.states, strict=True):
                each.state.beliefs, each.script = beliefs, Script()
        else:
            outlooks = [Outlook(each.journey) for each in questions]
        start = 0
        for each in customers:
            each.outlooks += outlooks[start : (start := start + len(each.questions))]
            each.questions = []

    def scores(self, customers: Sequence[Progress]) -> list[CustomerScore]:
        """`learn`, and then the latest scores of each journey that changed."""
        self.learn(customers)
        latest = [latest_of(each.outlooks) for each in customers]
        scores, results = iter(self.score([outlook for each in latest for outlook in each])), []
        for each, outlooks in zip(customers, latest, strict=True):
            journeys = {outlook.journey.number: next(scores) for outlook in outlooks}
            tracker, mean, sd = each.state.tracker, None, None
            for score in journeys.values():  # the last posterior has the customer's own preferences
                if posterior := score.posterior:
                    mean, sd = posterior.own_mean, posterior.own_sd
            in_order = [journeys[number] for number in sorted(journeys)]
            results.append(CustomerScore(in_order, mean, sd, tracker.orphans, tracker.unscored))
        return results

    def score(self, outlooks: Sequence[Outlook], advise: bool = True) -> list[JourneyScore]:
        if self.model is None or self.inference is None:
            return [counted(each.journey, None, None) for each in outlooks]
        posteriors = publishing.posteriors(self.model, outlooks)
        forecasts = publishing.forecasts(self.inference.engine, outlooks, self._price_column)
        scores = [
            counted(
                each.journey,
                next(posteriors) if each.summaries else None,
                next(forecasts) if each.situations else None,
            )
            for each in outlooks
        ]
        if self._adviser and advise:
            self._adviser.add_to(scores, outlooks)
        return scores

    def advance(self, state: State, events: Sequence[Event], fetch: Fetch) -> None:
        """`follow` and `learn` for one customer, without scores."""
        self.follow(progress := Progress(state), events, fetch, scored=False)
        self.learn([progress])

    def fold(self, state: State, events: Sequence[Event], fetch: Fetch) -> CustomerScore:
        """`follow` and `scores` for one customer."""
        self.follow(progress := Progress(state), events, fetch)
        return self.scores([progress])[0]

    def outlooks(
        self, events: Sequence[Event], history: History, in_order: bool = True
    ) -> Iterator[tuple[Browsed, Outlook]]:
        """For each page, click and action of a whole history, as `follow` gives it."""
        steps = (each for each in history.transitions if isinstance(each, Browsed))
        return zip(steps, self.outlooks_of_all([(events, history)], in_order), strict=True)

    def outlooks_of_all(
        self, customers: Iterable[tuple[Sequence[Event], History]], in_order: bool = True
    ) -> Iterator[Outlook]:
        """The same outlooks for one customer after another, which is quicker for short histories."""
        batch: list[Progress] = []
        room = publishing.ROWS_AT_ONCE
        for events, history in customers:
            fetch = {event.key: event for event in events}.__getitem__
            batch.append(progress := Progress(self.start()))
            for each in history.transitions:
                self._observe(progress, each, fetch, isinstance(each, Browsed), in_order)
                if progress.script.size > room:
                    yield from self._answered(batch)
                    batch, room = [progress], publishing.ROWS_AT_ONCE
            room -= progress.script.size
        yield from self._answered(batch)

    def _answered(self, customers: Sequence[Progress]) -> Iterator[Outlook]:
        self.learn(customers)
        for each in customers:
            yield from each.outlooks
            each.outlooks = []

    def trace(self, events: Sequence[Event], in_order: bool = True) -> list[Trace]:
        """A customer's whole history, with the scores that each step had at the time.

        Unless `in_order`, they are the scores of lists whose order is not known.
        """
        return next(self.trace_all([events], in_order))

    def trace_all(self, customers: Iterable[Sequence[Event]], in_order: bool = True) -> Iterator[list[Trace]]:
        """`trace` for each customer. It is several times as quick for short histories."""
        for histories in chunks(((each, follow(each, self.domain)) for each in customers), _TRACED_AT_ONCE):
            batches = groupby(self.outlooks_of_all(histories, in_order), lambda each: id(each.situations))
            scores = (score for _, batch in batches for score in self.score(list(batch)))
            for _, history in histories:
                traces = {journey.journey_id: Trace(journey, []) for journey in history.journeys}
                for score in islice(scores, sum(len(journey.steps) for journey in history.journeys)):
                    traces[score.journey_id].scores.append(score)
                yield list(traces.values())

    def rank(
        self, state: State, page: PageView, fetch: Fetch, explain: bool = False, advise: bool = True
    ) -> Ranking:
        """Score a page as if it came next. The state is spoiled. Discounts are scored only to `advise`.

        A page that would not be scored, such as a price check, is ranked as the start of a new journey.
        """
        if state.last is not None and page.time <= state.last[0]:  # as when the site's clock is ahead of ours
            page = replace(page, time=state.last[0] + 1)
        state.tracker.ended, state.tracker.early, state.tracker.unpaired = [], [], []
        page = replace(page, reading=self.domain.read(page))
        asked = [(state, True)]
        if explain and self.model:
            asked.append((self.unpack(self.pack(state)), False))
        runs = [self._next_page(each, page, fetch, in_order) for each, in_order in asked]
        self.learn(runs)
        if len(runs) == 1:
            return Ranking(self.score(runs[0].outlooks, advise)[0], None)
        [outlook], [unordered] = (each.outlooks for each in runs)
        score, alike = self.score([outlook, unordered], advise)
        assert score.forecast and alike.forecast
        p_preference, p_choice = alike.forecast.p_choice, score.forecast.p_choice
        return Ranking(score, Explanation(self.offer_reasons, unordered, p_preference, p_choice))

    def _next_page(self, state: State, page: PageView, fetch: Fetch, in_order: bool) -> Progress:
        progress = Progress(state)
        for each in state.tracker.advance(page, self.domain, Archive(state, [page], fetch)):
            self._observe(progress, each, fetch, isinstance(each, Browsed), in_order)
        return progress

    def _observe(
        self, progress: Progress, transition: Transition, fetch: Fetch, wanted: bool, in_order: bool
    ) -> None:
        if self.inference:
            question = self.inference.observe(
                progress.state, transition, fetch, progress.script, wanted, in_order
            )
        else:
            question = Question(transition.journey)
        if wanted:
            progress.questions.append(question)


def _rehearsal(domain: Domain) -> list[Event]:
    """Six journeys that are open at once, each with a list and a click. The first is then bought."""
    events: list[Event] = []
    for number, name in enumerate("abcdef"):
        search = replace(domain.search({}), match=[name] * len(domain.search({}).match))
        reading = PageReading(search, "", False, 2, b'["a","b"]', bytes(16 * len(domain.offer)))
        events += [
            PageView(name, "", number, name, reading=reading),
            Click(f"{name}!", "", number, name, "a"),
        ]
    return [*events, Purchase("", "", 9, "a", "a")]
