"""Which model scores each stretch of the past. Each one's data ends before its stretch begins."""

import heapq
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from hashlib import sha256
from itertools import groupby

import numpy as np
from sqlalchemy import Connection, Engine

from worker.common.errors import SojournError
from worker.common.progress import Progress, Stages
from worker.core.fitted import Model
from worker.core.journeys.hindsight import with_sign_ins
from worker.core.journeys.history import Histories
from worker.core.journeys.window import folded
from worker.core.training.fit import FitOptions, fit
from worker.core.training.screening import bounded
from worker.domain.domain import Domain
from worker.events.event import DAY, Identify
from worker.events.fields import from_datetime, time_text
from worker.events.owners import links
from worker.jobs.export.households import Household, households
from worker.jobs.refit.extract import EVENT_SIZE, MAX_SIZE, read_leading
from worker.store import models, refits, senders
from worker.store.events import Head
from worker.store.snapshots import snapshot

log = logging.getLogger(__name__)

FIRST_OWN_CONTEXT = 1_000_001
"""A model fitted here numbers its new contexts from this on, so that none takes a stored model's id."""
_LEAST_ERA = DAY // 24


@dataclass(frozen=True)
class Request:
    since: int
    until: int | None = None
    max_age: timedelta = timedelta(days=90)  # of a model's data, at the rows that it scores
    stored_models: bool = True
    max_size: int = MAX_SIZE
    options: FitOptions = FitOptions()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Era:
    since: int
    until: int
    version: int | None  # of a stored model
    blob: bytes | None  # the model, or None where the earlier events were too few to fit one
    failure: str | None = None  # why there is no model

    def model(self) -> Model | None:
        return None if self.blob is None else Model.from_bytes(self.blob)


def eras(engine: Engine, domain: Domain, request: Request, progress: Stages) -> Iterator[Era]:
    """A stored model serves where one is old enough, and recent enough. Elsewhere one is fitted.

    Where an era begins and which model it has depend only on what came before.
    """
    with snapshot(engine) as connection:
        variant = refits.plan(connection).variant
        # By the first time that each may score. Of two with the same data, the one fitted first counts.
        stored = {
            from_datetime(row.data_end) + 1: row.model_version
            for row in models.listing(connection)
            if request.stored_models and row.has_draws and not row.refused
            if (row.domain_fingerprint, row.variant) == (domain.fingerprint, variant)
        }
    options = replace(request.options, variant=variant, first_context_id=FIRST_OWN_CONTEXT)
    max_age, until = request.max_age // timedelta(microseconds=1), request.since
    previous: Model | None = None
    model: Model | None
    while True:
        with snapshot(engine) as connection:
            period = senders.period(connection, until)
            if period is None or (request.until is not None and period[0] >= request.until):
                return
            since, last = period
            begun = max((time for time in stored if 0 <= since - time < max_age), default=None)
            if begun is not None:
                version, until, model = stored[begun], begun + max_age, models.load(connection, stored[begun])
            else:
                reading = partial(progress, f"Reading events before {time_text(since)}")
                training, span = _before(connection, domain, since, request, reading)
        failure = None
        if begun is None:
            # A model of a short history is replaced once the history has doubled.
            version, until = None, since + min(max(span, _LEAST_ERA), max_age)
            try:
                model = _fit(training, domain, options, previous, since, progress)
            except SojournError as error:
                log.debug("No model fits the events before %s. %s", time_text(since), error)
                model, failure = None, str(error)
        until = min(until, request.until or until, last + 1, *(time for time in stored if time > since))
        yield Era(since, until, version, model.to_bytes() if model else None, failure)
        if until > last:
            return
        if previous := model or previous:
            unused = max(options.first_context_id, *(context.id + 1 for context in previous.contexts))
            options = replace(options, first_context_id=unused)


def _fit(
    training: Histories,
    domain: Domain,
    options: FitOptions,
    previous: Model | None,
    cut: int,
    progress: Stages,
) -> Model:
    """Raises SojournError."""
    model = fit(training, domain, options, previous, progress, cut - 1)
    if not model.is_finite():
        raise SojournError("The fit is not finite. Try another --seed.")
    log.info("No stored model suits the rows from %s, so one was fitted on earlier events.", time_text(cut))
    return model


def warn_of_unscored(found: list[Era]) -> None:
    """Once for each stretch without a model, since a history's first days are many short eras."""
    for unscored, run in groupby(found, lambda era: era.blob is None):
        if unscored:
            stretch = list(run)
            log.warning(
                "The rows from %s to %s have no scores: no model could be fitted on the events before them. "
                "At the last try: %s",
                time_text(stretch[0].since),
                time_text(stretch[-1].until),
                stretch[-1].failure,
            )


def _each(pages: Iterator[tuple[list[Household], float]], progress: Progress) -> Iterator[Household]:
    for page, done in pages:
        yield from page
        progress(done)


def _before(
    connection: Connection, domain: Domain, cut: int, request: Request, progress: Progress
) -> tuple[Histories, int]:
    """The customers that a refit at the cut could have read, and about how long a history they make."""
    drawn: list[tuple[int, str, list[Head], list[Identify]]] = []  # a heap, with the last to be read on top
    count = 0
    for household in _each(households(connection), progress):
        known = links(household.known_sign_ins(cut))
        for name, heads in household.customers(cut).items():
            lot = int.from_bytes(sha256(f"fit {request.options.seed} {name}".encode()).digest())
            own = folded(heads)
            heapq.heappush(drawn, (-lot, name, own, [each for each in known if each.customer_id == name]))
            count += len(own)
            while (count - len(drawn[0][2])) * EVENT_SIZE > request.max_size:
                count -= len(heapq.heappop(drawn)[2])
    drawn.sort(reverse=True)
    read, _, _ = read_leading(connection, domain.selection, (each[1:3] for each in drawn), request.max_size)
    histories = with_sign_ins(read, read.customer_ids, [sign_in for *_, own in drawn for sign_in in own])
    # Twice the median age, which no wrong clock can stretch.
    span = 2 * int(np.median([cut - head.time for _, _, own, _ in drawn for head in own] or [0]))
    return bounded(histories, domain), span
