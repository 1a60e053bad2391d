"""What the views add to a model's forecasts: their fall with silence, and the value of an order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import inf
from typing import NamedTuple

import numpy as np

from model.calibration.order_value import fit_order_value
from model.calibration.silence import Landmarks, SilenceCurve, draw_landmarks, fit_silence
from worker.core.fitted import Model
from worker.core.journeys.history import Histories, shuffled
from worker.core.scores import JourneyScore
from worker.core.scoring.scorer import Scorer, Trace
from worker.core.silence import silences
from worker.domain.domain import Domain
from worker.events.event import SECOND, Event, Purchase, offers_shown

_MOST_EVENTS = 60_000
_OFFERS_AN_EVENT = 40  # so many count as one more event, since long lists take time and memory
_ENOUGH_ORDERS = 500
_MOST_JOURNEYS = 50  # of one customer
_MOST_STEPS = 50  # of one journey


class _Step(NamedTuple):
    score: JourneyScore
    journey: int
    watched: float  # the seconds of silence that were seen to follow it while its journey was open


def with_purchase_terms(model: Model, histories: Histories, domain: Domain, seed: int) -> Model:
    """The model, with `silence` and `order_value` fitted to its own forecasts for a sample of customers."""
    if not model.encoding.purchases:
        return model
    scorer, customers = Scorer(domain, model), shuffled(histories, seed)
    traces = [each for own in scorer.trace_all(_some(customers)) for each in own[:_MOST_JOURNEYS]]
    # Orders may be rare, so further customers are read for theirs alone.
    buyers = (events for events in _some(customers, 10) if any(isinstance(e, Purchase) for e in events))
    more = (each for own in scorer.trace_all(_some(buyers)) for each in own[:_MOST_JOURNEYS])
    orders = (
        (forecast.price, domain.money.convert(sale.event.revenue, sale.event.currency, sale.time))
        for trace in chain(traces, more)
        if (sale := trace.journey.purchase) and (forecast := trace.scores[-1].forecast)
    )
    enough = max(_ENOUGH_ORDERS, sum(each.journey.purchase is not None for each in traces))
    order_value = fit_order_value(*np.array(list(islice(orders, enough)), np.float64).reshape(-1, 2).T)
    return replace(model, silence=_silence_curve(traces, model.data_end, seed), order_value=order_value)


def _some(customers: Iterator[list[Event]], times: int = 1) -> Iterator[list[Event]]:
    """The next customers, up to so many `times` the most events. A crawler does not use them all up."""
    left = times * _MOST_EVENTS
    while left > 0 and (events := next(customers, None)) is not None:
        offers = sum(len(offers_shown(each)) for each in events)
        left -= min(len(events) + offers // _OFFERS_AN_EVENT, 2_000)
        yield events


def _silence_curve(traces: Sequence[Trace], now: int, seed: int) -> SilenceCurve:
    steps = [
        step
        for number, trace in enumerate(traces)
        for step in islice(_steps(trace, number, now), _MOST_STEPS)
    ]
    rows, seconds = draw_landmarks(np.array([step.watched for step in steps]), np.random.default_rng(seed))
    drawn, journeys = [steps[row] for row in rows], [trace.journey for trace in traces]
    undecided = [n for n, each in enumerate(journeys) if not each.purchase and now < each.expires_at]
    latest = [traces[number].scores[-1] for number in undecided]
    return fit_silence(
        Landmarks(
            silences([each.score for each in drawn], seconds),
            np.array([(now - each.score.last_event_at) / SECOND for each in drawn]),
            np.array([each.journey for each in drawn], np.int64),
            np.array([each.purchase is not None for each in journeys], np.bool_),
            np.array(undecided, np.int64),
            silences(latest, np.array([max(now - each.last_event_at, 0) / SECOND for each in latest])),
        )
    )


def _steps(trace: Trace, number: int, now: int) -> Iterator[_Step]:
    purchase = trace.journey.purchase
    following = [*(score.last_event_at for score in trace.scores[1:]), purchase.time if purchase else inf]
    for score, time in zip(trace.scores, following, strict=True):
        yield _Step(score, number, (min(time, score.expires_at, now) - score.last_event_at) / SECOND)
