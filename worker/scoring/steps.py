"""The kernel calls that moves ask for. They wait in a list, since a batch's run quicker one after another."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
import numpy as np

from model import buffers, considered
from model.arrays import Singles
from model.considered import NO_LIST, Listed
from model.jit import direct
from model.online.filter import Filter
from model.scoring import kernels
from model.scoring.fitted import Fitted
from model.stage.features import Evidence
from model.visits.scores import Score
from worker.fitted import Model
from worker.scores import CustomerScore, Forecast, JourneyScore, Posterior
from worker.scoring.listing import Listing

Step = Callable[[], object]
"""Each is called once, and a customer's in order."""

_VISIT_SCORES = len(Score)
_NO_SCORES = bytearray()
_NOTE_ROOM = bytes(kernels.NOTE_ROOM)


def complete(steps: list[Step]) -> None:
    for step in steps:
        step()
    steps.clear()


class Other(msgspec.Struct, gc=False):
    """An open journey, other than the attended one."""

    journey: bytearray
    matured: float
    message: bytearray  # empty if none is kept
    afresh: bool  # whether to count it, or else to recall its message


class Compiled:
    """A model as the kernels take it, and where their output holds each score."""

    def __init__(self, model: Model, online: Filter) -> None:
        encoding, visits, shape = model.encoding, model.visits, model.draws.shape
        # A summary holds the mean and sd of the journey's preferences and of the customer's own, each with an
        # intercept that is not published, then the contexts' chances. The scores follow what is published.
        contexts = len(model.contexts)
        vectors = np.arange(4 * shape.personal).reshape(4, shape.personal)[:, :-1]
        self.fitted = fitted = Fitted(
            online.globals,
            encoding.layout,
            shape.clicks,
            shape.purchases,
            shape.customers,
            encoding.itemised,
            (visits.weights, visits.limits, visits.page_rates, visits.mixture, visits.idle),
            (model.stage.moment, model.stage.offer),
            np.append(4 * shape.personal + np.arange(contexts), vectors),
            np.concatenate((np.ones(contexts, np.float32), np.tile(1 / encoding.scales, 4))),
        )
        self.room = lru_cache(16)(lambda offers: bytes(considered.room(offers, len(encoding.offer))))
        self.published = 4 * (contexts + vectors.size)  # in bytes
        self._context_ids = [context.id for context in model.contexts]
        self._posterior = slice(4 * (contexts + vectors.size // 2))
        self._own = slice(self._posterior.stop, self.published)
        self.gaussian = bytes(online.customer().nbytes)  # a blank one

        buffer, probits = bytearray(), online.probits
        given = fitted, buffer, buffer
        self.browse = direct(
            kernels.browse, *given, (0, 0, NO_LIST, b"", NO_LIST, 0), b"", buffer, False, buffer
        )
        self.close = direct(kernels.close, *given, NO_LIST, probits, (False, NO_LIST, b""), buffer)
        self.use_filter = direct(kernels.use_filter, *given, probits.ravel())
        self._count_other = direct(kernels.count_other, *given, 0.0, buffer)
        self._recall_others = direct(kernels.recall_others, fitted, buffer, b"")
        self._note_purchase = direct(kernels.note_purchase, buffer, b"", 0)

    def publish(self, out: bytearray, context: int, score: JourneyScore, whose: CustomerScore | None) -> None:
        score.posterior = Posterior(out[self._posterior], len(self._context_ids), self._context_ids[context])
        if whose:
            whose.own = out[self._own]

    def count_others(self, customer: bytearray, others: list[Other]) -> None:
        customer += self.gaussian + _NOTE_ROOM
        recalled = b"".join([other.message for other in others if not other.afresh])
        sound = self._recall_others(self.fitted, customer, recalled)
        if not sound:
            self._recall_others(self.fitted, customer, b"")
        for other in others:
            if other.afresh or not sound:
                self._count_other(self.fitted, customer, other.journey, other.matured, other.message)
        buffers.trim(customer)

    def note_purchase(self, customer: bytearray, offer_id: bytes, number: int) -> None:
        customer += _NOTE_ROOM
        self._note_purchase(customer, offer_id, number)
        buffers.trim(customer)


class Scoring(msgspec.Struct, gc=False):
    """A step that also gives scores, if it is told where to put them before it is called."""

    model: Compiled
    customer: bytearray
    journey: bytearray
    score: JourneyScore | None
    whose: CustomerScore | None


class Browse(Scoring, gc=False):
    """A page or click."""

    move: kernels.Browsed
    listing: Listing | None  # the journey's latest
    facts: bytes  # as doubles
    covariates: bytearray
    raw: bool = False  # whether to keep the `evidence` too
    evidence: Evidence | None = None

    def __call__(self) -> None:
        model, customer, journey, score, listing = (
            self.model,
            self.customer,
            self.journey,
            self.score,
            self.listing,
        )
        out = _NO_SCORES
        if score:
            out = bytearray(model.published + 4 * _VISIT_SCORES + (8 * listing.size if listing else 0))
        customer += _NOTE_ROOM
        journey += model.room(self.move[-1] or 1)
        p_purchase, context, moment, offers = model.browse(
            model.fitted, customer, journey, self.move, self.facts, self.covariates, self.raw, out
        )
        buffers.trim(customer)
        buffers.trim(journey)
        if score:
            page_id, ids = (listing.page_id, listing.ids) if listing else (None, b"[]")
            score.forecast = Forecast(p_purchase, page_id, ids, out[model.published :], _VISIT_SCORES)
            model.publish(out, context, score, self.whose)
        if moment is not None and offers is not None:
            self.evidence = Evidence(moment, offers)


class Close(Scoring, gc=False):
    """A purchase or an expiry. The fields are those of `kernels.close`."""

    left: Listed
    unused: Singles
    purchase: tuple[bool, Listed, bytes]

    def __call__(self) -> None:
        model, out = self.model, bytearray(self.model.published)
        self.journey += model.room(1)
        context = model.close(
            model.fitted, self.customer, self.journey, self.left, self.unused, self.purchase, out
        )
        buffers.trim(self.customer)
        if self.score:
            model.publish(out, context, self.score, self.whose)
