"""The report's one pass over the stored events. Each page is decoded and read once."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from model.spec.facts import VISIT_GAP
from worker.common.cluster import HERE, Cluster, evenly
from worker.common.progress import Progress
from worker.common.spelling import label
from worker.core.fitted import Model
from worker.core.journeys.hindsight import views
from worker.core.journeys.history import Histories
from worker.core.journeys.outcomes import outcomes
from worker.core.scores import Forecast
from worker.core.scoring.scorer import Scorer, Trace
from worker.core.training.discounts import TrialRows
from worker.core.training.readings import read_pages
from worker.core.training.screening import FairShare
from worker.domain.domain import Domain
from worker.domain.kinds import NUMERIC
from worker.events.event import SECOND, Action, Click, Event, EventKey, Identify, PageView
from worker.events.reading import Search
from worker.tools.experiments.source import first_exposures
from worker.tools.promotions.estimate import discounts_shown
from worker.tools.report.prominence import prominent
from worker.tools.report.sample import Absence, Deed, Example, Judged, Sample, Trip
from worker.tools.report.source import Source

_MATURE = 0.9
"""An outcome is judged once a purchase, if one is coming, is this likely to have come."""
_MOST_SUBJECT_FIELDS = 3
_EXAMPLE_STEPS = range(5, 13)
_CUSTOMERS_AT_ONCE, _EVENTS_AT_ONCE = 50, 1_000


class _Shard(NamedTuple):
    first: int  # the number of its first customer
    histories: Histories


def replay(source: Source, price_field: str, progress: Progress, cluster: Cluster = HERE) -> Sample:
    histories, share = source.histories, FairShare.among(source.histories, source.domain)
    prepare = partial(_Replay, source.domain, source.model, source.now, share, price_field)
    shards = [
        _Shard(first, histories[first : first + _CUSTOMERS_AT_ONCE])
        for first in range(0, len(histories), _CUSTOMERS_AT_ONCE)
    ]
    sample = Sample(
        source.now, TrialRows(source.domain, source.model.encoding, None, source.now, price_field)
    )
    for part in cluster.map(prepare, evenly(shards), progress):
        sample.merge(part)
    return sample


class _Replay:
    def __init__(self, domain: Domain, model: Model, now: int, share: FairShare, price_field: str) -> None:
        self._domain, self._model, self._now, self._share = domain, model, now, share
        self._scorer, self._prominent = Scorer(domain, model), prominent(model)
        self._new_rows = partial(TrialRows, domain, model.encoding, None, now, price_field)

    def __call__(self, shard: _Shard) -> Sample:
        sample = Sample(self._now, self._new_rows())
        for customer, (events, traces) in enumerate(self._traced(shard.histories), shard.first):
            served = self._as_served(events, traces)
            for trace in traces:
                self._add_journey(sample, customer, trace)
                self._add_steps(sample, customer, trace, served)
                self._add_actions(sample, customer, trace, served)
            sample.customers += 1
            sample.discounts |= discounts_shown(events)
            if began := first_exposures([events]):
                sample.exposures[customer] = began
            if self._model.encoding.purchases:
                fair = len(events) <= self._share.events and len(traces) <= self._share.journeys
                sample.trial.add(events if fair else self._share.of(events, self._domain))
        return sample

    def _traced(self, histories: Histories) -> Iterator[tuple[list[Event], list[Trace]]]:
        """Short histories are scored together, and long ones are not held together."""
        waiting: list[list[Event]] = []
        for done, events in enumerate(histories, 1):
            waiting.append(read_pages(events, self._domain))
            if done == len(histories) or sum(map(len, waiting)) >= _EVENTS_AT_ONCE:
                yield from zip(waiting, self._scorer.trace_all(waiting), strict=True)
                waiting = []

    def _as_served(self, events: list[Event], whole: Sequence[Trace]) -> dict[EventKey, Forecast]:
        """Each step's forecast from what was known then. Merging by a later sign-in would flatter it."""
        merged = any(isinstance(event, Identify) for event in events)
        earlier = ((self._scorer.trace(view), since) for view, since in views(events, -1))
        return {
            step.event.key: score.forecast
            for traces, since in (earlier if merged else [(whole, 0)])
            for trace in traces
            for step, score in zip(trace.journey.steps, trace.scores, strict=True)
            if score.forecast and step.time >= since
        }

    def _add_journey(self, sample: Sample, customer: int, trace: Trace) -> None:
        journey = trace.journey
        first, last = trace.scores[0].posterior, trace.scores[-1].posterior
        assert first and last
        subject, purchased = self._subject(journey.search), journey.purchase is not None
        mature = self._model.delays.cdf((self._now - journey.started_at) / SECOND) >= _MATURE
        pages = (
            each
            for step, each in zip(journey.steps, trace.scores, strict=True)
            if isinstance(step.event, PageView)
        )
        begun = next((int(each.posterior.contexts.argmax()) for each in pages if each.posterior), None)
        sample.trips.append(Trip(customer, int(last.contexts.argmax()), begun, subject, purchased, mature))
        sample.searchers[subject].add(customer)
        sample.started_at = min(sample.started_at, journey.started_at)
        if 2 <= len(journey.steps) < _EXAMPLE_STEPS.stop:
            clicked = any(isinstance(step.event, Click) for step in journey.steps)
            moved = np.abs(last.mean - first.mean) / np.maximum(first.sd, 1e-9)
            change = np.abs(last.contexts - first.contexts).sum() + moved.sum() / max(moved.size, 1)
            described = sample.trips[-1].context in self._prominent
            merit = len(journey.steps) in _EXAMPLE_STEPS, clicked, described, purchased, float(change)
            if sample.example is None or merit > sample.example.merit:
                sample.example = Example(trace, subject, merit)

    def _add_steps(
        self, sample: Sample, customer: int, trace: Trace, served: dict[EventKey, Forecast]
    ) -> None:
        journey, model, now = trace.journey, self._model, self._now
        unseen = journey.started_at > model.data_end
        followers = [*journey.steps[1:], journey.purchase]
        for step, following, score, outcome in zip(
            journey.steps, followers, trace.scores, outcomes(journey, now), strict=True
        ):
            forecast, watched = served.get(step.event.key), (now - step.time) / SECOND
            if forecast is None:
                continue  # until a later sign-in, it belonged to no journey
            if (matured := model.remaining.cdf(watched)) >= _MATURE:
                so_far = forecast.p_purchase * matured
                sample.purchases.append(Judged(customer, unseen, so_far, journey.purchase is not None))
            if outcome.clicked is not None and outcome.listed and outcome.listed.page.ids == forecast.ids:
                best = int(forecast.p_click.argmax())
                sample.clicks.append(
                    Judged(customer, unseen, forecast.p_click[best], outcome.clicked == best)
                )
            silence = (following.time - step.time) / SECOND if following else np.inf
            if min(silence, watched) >= VISIT_GAP:
                expires_after = (score.expires_at - step.time) / SECOND
                sample.absences.append(Absence(customer, silence, expires_after, watched, forecast.visit))

    def _add_actions(
        self, sample: Sample, customer: int, trace: Trace, served: dict[EventKey, Forecast]
    ) -> None:
        names, before = set(), np.nan
        for step in trace.journey.steps:
            after = served[step.event.key].p_purchase if step.event.key in served else before
            if isinstance(step.event, Action) and (name := step.event.name) not in names:
                names.add(name)
                sample.actors[name].add(customer)
                if self._model.remaining.cdf((self._now - step.time) / SECOND) >= _MATURE:
                    sample.deeds.append(
                        Deed(name, customer, trace.journey.purchase is not None, before, after)
                    )
            before = after

    def _subject(self, search: Search) -> str:
        """Where the domain does not say what a journey is for, its first few query fields with levels do."""
        if subject := self._domain.subject(search):
            return subject
        traits = [
            f"{label(field.name)}: {value if field.kind == 'category' else 'yes' if value else 'no'}"
            for field, value in zip(self._model.encoding.query, search.values, strict=True)
            if field.used and field.kind not in NUMERIC and value is not None
        ]
        return ", ".join(traits[:_MOST_SUBJECT_FIELDS])
