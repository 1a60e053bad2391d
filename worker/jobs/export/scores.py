"""Each past page, click and action, with the scores that it would have had at the time."""

import re
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine

from worker.common.cluster import HERE, Cluster
from worker.common.errors import SojournError
from worker.common.portions import chunks, portions
from worker.common.progress import Stages
from worker.core.fitted import Model
from worker.core.journeys.counters import JourneyCounters
from worker.core.journeys.window import left_behind
from worker.core.scores import JourneyScore
from worker.core.scoring import publishing
from worker.core.scoring.inference import Outlook, latest_of
from worker.core.scoring.scorer import Progress, Scorer
from worker.core.scoring.state import State
from worker.domain.domain import Domain
from worker.events.event import SECOND, Action, Click, Event, EventKey, PageView
from worker.events.fields import time_text
from worker.events.native import decode
from worker.jobs.export.eras import Era, Request, eras, warn_of_unscored
from worker.jobs.export.files import pyarrow, write_parquet
from worker.jobs.export.households import Household, households
from worker.store import events, senders
from worker.store.compression import expand_event
from worker.store.events import Head
from worker.store.snapshots import SharedSnapshot, snapshot

Row = dict[str, Any]

_HELD_BYTES = 2**22  # of compressed events
_FOLDED_BYTES = 2**16
_ROWS_AT_ONCE = 250


def export_scores(
    engine: Engine, domain: Domain, request: Request, path: Path, progress: Stages, cluster: Cluster = HERE
) -> int:
    """Returns the number of rows."""
    arrow, found = pyarrow(), list(eras(engine, domain, request, progress))
    warn_of_unscored(found)
    if found and not any(era.blob for era in found):
        raise SojournError(
            "No row can be scored: there are too few events before them to fit a model on. Load more history."
        )
    schema = _schema(arrow, filter(None, (era.model() for era in found)))

    def batches() -> Iterator[Any]:
        for era in found:
            with snapshot(engine) as connection:
                _, now = senders.period(connection, era.since) or (0, era.until)
                past = partial(_Past, SharedSnapshot.of(connection), domain, era, now, schema)
                large: list[Household] = []
                scoring = partial(progress, f"Scoring from {time_text(era.since)}")
                yield from chain.from_iterable(cluster.map(past, _shards(connection, era, large), scoring))
                if large:
                    yield from past().batches(large, held=False)

    return write_parquet(path, schema, batches())


def _context_columns(model: Model) -> list[str]:
    return [f"p_context_{context.id}" for context in model.contexts]


def _preference_columns(model: Model) -> list[str]:
    """Under names that LightGBM, SQL and feature stores all take."""
    names: list[str] = []
    for attribute in model.encoding.attributes:
        name = "preference_" + re.sub(r"\W", "_", attribute)
        while name in names:
            name += "_"
        names.append(name)
    return names


def _schema(arrow: Any, models: Iterable[Model]) -> Any:
    text, instant, single = arrow.string(), arrow.timestamp("us", "UTC"), arrow.float32()
    contexts: dict[str, Any] = {}
    preferences: dict[str, Any] = {}
    for model in models:
        contexts |= dict.fromkeys(_context_columns(model), single)
        preferences |= dict.fromkeys(_preference_columns(model), single)
    return arrow.schema(
        dict.fromkeys(("customer_id", "journey_id", "event_id"), text)
        | {
            "time": instant,
            "type": text,
            "known_as": text,
            "model_version": arrow.int32(),
            "model_data_end": instant,
        }
        | dict.fromkeys(("pages", "clicks", "actions", "visits"), arrow.int32())
        | {"p_purchase": arrow.float64(), "context_id": arrow.int32(), **contexts, **preferences}
        | {"list_page_id": text, "offer_ids": arrow.list_(text)}
        | dict.fromkeys(("p_click", "p_choice"), arrow.list_(single))
        | {"outcome_purchased": arrow.bool_(), "outcome_purchased_at": instant}
        | dict.fromkeys(("outcome_revenue", "outcome_maturity"), arrow.float64())
    )


def _shards(
    connection: Connection, era: Era, large: list[Household]
) -> Iterator[tuple[list[Household], float]]:
    """The households that have events in the era. Those too large to hold are added to `large` instead."""
    for page, done in households(connection):
        active = [each for each in page if any(era.since <= head.time < era.until for head in each.heads)]
        large += [each for each in active if each.size > _HELD_BYTES]
        small = [each for each in active if each.size <= _HELD_BYTES]
        for part in portions(small, [each.size for each in small], _HELD_BYTES):
            yield list(part), done


class _Past:
    """One era's rows, from one snapshot. The events end at `now`."""

    def __init__(self, seen: SharedSnapshot, domain: Domain, era: Era, now: int, schema: Any) -> None:
        self._seen, self._domain, self._era, self._now, self._schema = seen, domain, era, now, schema
        self._model = model = era.model()
        self._scorer, self._follower = Scorer(domain, model), Scorer(domain, None)
        self._columns = [*_context_columns(model), *_preference_columns(model)] if model else []
        self._held: dict[EventKey, bytes] = {}

    def __call__(self, shard: list[Household]) -> list[Any]:
        return list(self.batches(shard, held=True))

    def batches(self, shard: list[Household], held: bool) -> Iterator[Any]:
        """Those of a few hundred events at a time, since scoring them together is several times as quick."""
        with self._seen.connect() as self._connection:
            keys = [head.key for each in shard if held for head in each.heads]
            self._held = events.find(self._connection, keys)
            moments = (each for household in shard for each in self._moments(household))
            for part in chunks(moments, _ROWS_AT_ONCE):
                scores = iter(self._scorer.score([outlook for _, outlook in part if outlook]))
                rows = [row | self._scores(next(scores)) if outlook else row for row, outlook in part]
                yield pyarrow().RecordBatch.from_pylist(rows, self._schema)

    def _moments(self, household: Household) -> Iterator[tuple[Row, Outlook | None]]:
        """Each row without its scores, and what they are made from."""
        outcomes = self._outcomes(household)
        for since, until in household.spells(self._era.since, self._era.until):
            for known_as, heads in household.customers(until).items():
                for event, outlook in self._replay(self._scorer, heads, since):
                    if isinstance(event, PageView | Click | Action):
                        row = {name: getattr(event, name) for name in ("customer_id", "event_id", "time")}
                        row |= {"type": event.kind.name.lower(), "known_as": known_as}
                        if outlook and not outlook.journey.purchased and event.key in outcomes:
                            row |= self._outcome(event, outcomes[event.key])
                        yield row, outlook

    def _outcomes(self, household: Household) -> dict[EventKey, JourneyCounters]:
        """How each event's journey stands now. Only this sees later events and sign-ins."""
        journey_ids, latest = {}, {}
        for heads in household.customers(self._now + 1).values():
            for event, outlook in self._replay(self._follower, heads, self._era.since):
                if outlook:
                    journey = outlook.journey
                    journey_ids[event.key], latest[journey.journey_id] = journey.journey_id, journey
        return {key: latest[journey_id] for key, journey_id in journey_ids.items()}

    def _replay(
        self, scorer: Scorer, heads: list[Head], since: int
    ) -> Iterator[tuple[Event, Outlook | None]]:
        """A customer's events from a time on, each with its journey's outlook just after it.

        As in the worker, a long history is folded afresh wherever its window moves.
        """
        later = range(bisect_left(heads, since, key=attrgetter("time")), len(heads))
        for start, run in groupby(later, lambda index: left_behind(index + 1)):
            state, indices = scorer.start(), list(run)
            earlier = heads[start : indices[0]]
            for part in portions(earlier, [head.size for head in earlier], _FOLDED_BYTES):
                scorer.advance(state, list(self._read(part)), self._fetch)
            scored = heads[indices[0] : indices[-1] + 1]
            for part in portions(scored, [head.size for head in scored], _FOLDED_BYTES):
                yield from self._each_step(scorer, state, self._read(part))

    def _each_step(
        self, scorer: Scorer, state: State, run: Iterator[Event]
    ) -> Iterator[tuple[Event, Outlook | None]]:
        while True:
            progress, steps, asked = Progress(state), [], 0
            for event in run:
                first, unscored = asked, state.tracker.unscored
                scorer.follow(progress, [event], self._fetch)
                asked = len(progress.outlooks) + len(progress.questions)
                otherwise = self._bought_already(state) if state.tracker.unscored > unscored else None
                steps.append((event, slice(first, asked), otherwise))
                if progress.size >= publishing.ROWS_AT_ONCE:  # a click is small, but its forecast is not
                    break
            if not steps:
                return
            scorer.learn([progress])
            for event, own, otherwise in steps:
                yield event, next(iter(latest_of(progress.outlooks[own])), otherwise)

    def _bought_already(self, state: State) -> Outlook | None:
        """The journey that a price check, or a click after the purchase, looks back on."""
        search = state.tracker.search
        for journey in reversed(state.tracker.ended):
            if journey.purchased and search and self._domain.same_journey(journey.search.match, search.match):
                return Outlook(copy(journey))
        return None

    def _read(self, heads: Sequence[Head]) -> Iterator[Event]:
        held = heads[0].key in self._held
        bodies = (self._held[head.key] for head in heads) if held else events.bodies(self._connection, heads)
        return (decode(expand_event(body), self._domain.selection) for body in bodies if body)

    def _fetch(self, key: EventKey) -> Event:
        return (
            decode(expand_event(self._held[key]))
            if key in self._held
            else events.fetch(self._connection, key)
        )

    def _scores(self, score: JourneyScore) -> Row:
        row = {name: getattr(score, name) for name in ("journey_id", "pages", "clicks", "actions", "visits")}
        if self._model is None:
            return row
        row |= {"model_version": self._era.version, "model_data_end": self._model.data_end}
        if posterior := score.posterior:
            row["context_id"] = posterior.context_id
            row |= zip(self._columns, posterior.contexts.tolist() + posterior.mean.tolist(), strict=True)
        if score.purchased:
            row["p_purchase"] = 0.0
        elif forecast := score.forecast:
            row["p_purchase"] = forecast.p_purchase if self._model.encoding.purchases else None
            if forecast.page_id is not None:
                row |= {"list_page_id": forecast.page_id, "offer_ids": forecast.offer_ids}
                row |= {"p_click": forecast.p_click.tolist(), "p_choice": forecast.p_choice.tolist()}
        return row

    def _outcome(self, event: Event, journey: JourneyCounters) -> Row:
        age = min(self._now / SECOND, time.time()) - event.time / SECOND  # a wrong clock ages nothing
        return {
            "outcome_purchased": journey.purchased,
            "outcome_purchased_at": journey.last_event_at if journey.purchased else None,
            "outcome_revenue": journey.revenue,
            "outcome_maturity": self._model.remaining.cdf(age) if self._model else None,
        }
