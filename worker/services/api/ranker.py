"""Ranking with the worker's own scorer and the customer's stored state. It only reads."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine

from worker.common.errors import SojournError
from worker.core.scoring.scorer import Scorer
from worker.domain.domain import Domain
from worker.events.event import PageView
from worker.events.failures import Rejected
from worker.ingest import lookup
from worker.ingest.serving import serving
from worker.services.api.answers import answer
from worker.services.api.messages import Question, RankResponse
from worker.store import contexts, models
from worker.store.database import Outage

log = logging.getLogger(__name__)
Result = TypeVar("Result")

QUICK_EVENTS = 100
_NAMES_SECONDS = 1.0  # for which the contexts' names are kept


class NoModel(SojournError):
    def __init__(self) -> None:
        super().__init__("There is no model to rank with yet. `sojourn status` says why.")


class Ranker:
    """For one thread at a time. It looks up the active model at each request, so a change shows at once.

    It folds at most `most_events` of a customer's events again for one request.
    """

    def __init__(self, engine: Engine, domain: Domain, most_events: float = QUICK_EVENTS) -> None:
        self.version: int | None = None  # as of the last call; None if that found no model or no Postgres
        self._most_events = most_events
        # Nothing is written, so BEGIN and ROLLBACK would only add round trips.
        self._engine = engine.execution_options(isolation_level="AUTOCOMMIT")
        self._connection: Connection | None = None
        self._domain = domain
        self._activation: object = None
        self._serving: tuple[int, Scorer] | None = None
        self._names: dict[int, str] = {}
        self._names_due = -inf

    def unlimited(self) -> "Ranker":
        """Another, for another thread, that folds any history."""
        return Ranker(self._engine, self._domain, inf)

    def ready(self) -> int:
        """The version that is being served. Raises NoModel, or Outage."""
        return self._serve(lambda connection, version, scorer: version)

    def rank(self, question: Question) -> RankResponse:
        """Raises Rejected if the page is at fault, LongHistory, and as `ready` does."""
        return self._serve(partial(self._rank, question))

    def _serve(self, work: Callable[[Connection, int, Scorer], Result]) -> Result:
        def under_the_model(connection: Connection) -> Result:
            self.version, scorer = self._follow(connection)
            return work(connection, self.version, scorer)

        try:
            return self._read(under_the_model)
        except SojournError:
            self.version = None
            raise

    def _read(self, work: Callable[[Connection], Result]) -> Result:
        """On a connection that is kept, since taking one from the pool costs as much as a query."""
        kept = self._connection
        connection = self._connection = kept or self._engine.connect()
        try:
            return work(connection)
        except Outage:
            self._connection = None
            connection.invalidate()
            connection.close()
            if kept is None:
                raise
        return self._read(work)  # one that died while idle says nothing about the server as it is now

    def _rank(self, question: Question, connection: Connection, version: int, scorer: Scorer) -> RankResponse:
        page, most = question.page, self._most_events
        state, fetch = lookup.current(connection, scorer, version, page.customer_id, most)
        if question.timed and state.last is not None and page.time < state.last[0]:
            state = lookup.as_of(connection, scorer, page.customer_id, page.time, most)
        try:
            _refuse_bare_offers(scorer.domain, page)
            ranking = scorer.rank(state, page, fetch, question.unordered, question.options.advise_discount)
        except Outage:
            raise
        except SojournError as error:  # the domain's `derive` function could not read the page
            raise Rejected("unreadable query or offers", str(error)) from error
        assert scorer.model
        return answer(
            question, version, scorer.model, ranking, state.tracker, self._context_names(connection)
        )

    def _context_names(self, connection: Connection) -> dict[int, str]:
        if time.monotonic() >= self._names_due:
            self._names, self._names_due = contexts.names(connection), time.monotonic() + _NAMES_SECONDS
        return self._names

    def _follow(self, connection: Connection) -> tuple[int, Scorer]:
        activation = models.activation(connection)
        if activation != self._activation:
            version, scorer = serving(connection, self._domain)
            self._serving = None
            if version is not None:
                self._serving = version, scorer
                log.info("Ranking with model %d", version, extra={"model_version": version})
            self._activation, self._names_due = activation, -inf
        if self._serving is None:
            raise NoModel
        return self._serving


def _refuse_bare_offers(domain: Domain, page: PageView) -> None:
    """Their ranking would only repeat their positions, and hide a misspelt field or the wrong domain."""
    fields = [field for field in domain.selection.fields if field != "id"] if domain.selection else None
    columns: Mapping[str, Sequence[Any]] = domain.fields(page) if fields is None else page.columns
    names = list(columns) if fields is None else fields
    if page.offer_ids and names and all(value is None for name in names for value in columns[name]):
        raise Rejected("invalid offers", f"none has any of the domain's fields: {', '.join(names)}")
