"""What the model expects of a journey, once `Inference` has seen its latest move."""

from math import nan
from struct import Struct
from typing import Any

import numpy as np

from model.arrays import Integers, Singles
from model.dataset import NO_CLICK
from model.facts import Facts
from model.online.steps import Globals
from model.scoring import kernels
from model.stage.features import Evidence
from model.visits.scores import Score
from worker.fitted import Model
from worker.journeys.tally import without_history
from worker.journeys.tracker import Move
from worker.scores import Forecast, Posterior
from worker.scoring.considered import NO_NAMES, Listing
from worker.scoring.state import State

Job = tuple[Forecast, Posterior, tuple[Any, ...]]
"""Blank scores, and the arguments of the kernel that fills them."""

_VISIT_SCORES = len(Score)
_pack_facts = Struct(f"{len(Facts._fields)}d").pack  # thrice as quick as numpy at reading a named tuple


class Forecaster:
    """A forecast also learns from the state's waiting choice, so each move gets one at most."""

    def __init__(self, model: Model, filtering: Globals) -> None:
        self.model = model
        encoding, visits, personal = model.encoding, model.visits, model.draws.shape.personal
        self._customers = model.draws.shape.customers
        self._context_ids = [context.id for context in model.contexts]
        # A summary holds the mean and sd of the journey's preferences and of the customer's own, each with an
        # intercept that is not published, then the contexts' chances. The scores follow what is published.
        contexts = len(model.contexts)
        vectors = np.arange(4 * personal).reshape(4, personal)[:, :-1]
        self._order: Integers = np.append(4 * personal + np.arange(contexts), vectors)
        self._units: Singles = np.concatenate(
            (np.ones(contexts, np.float32), np.tile(1 / encoding.scales, 4))
        )
        self._posteriors = slice(contexts + vectors.size // 2)
        self._owns, self._forecasts = (
            slice(self._posteriors.stop, len(self._order)),
            slice(len(self._order), None),
        )
        self._fitted: kernels.Fitted = (
            filtering,
            encoding.layout,
            encoding.itemised,
            (visits.weights, visits.limits, visits.page_rates, visits.mixture, visits.idle),
            (model.stage.moment, model.stage.offer),
            (self._order, self._units),
        )

    def forecast(
        self, state: State, move: Move, later: list[Job] | None
    ) -> tuple[Forecast, Posterior, Singles]:
        """After a page or click, with `CustomerScore.own` last. With `later`, the scores are blank and the
        state must be left alone, until that list has been through `complete`."""
        listing, arguments, out = self._arguments(state, move, False)
        page_id, ids = (listing.page_id, listing.ids) if listing else (None, b"[]")
        forecast = Forecast(nan, page_id, ids, out[self._forecasts], _VISIT_SCORES)
        posterior, own = self._posterior(out, 0)
        if later is None:
            self.complete([(forecast, posterior, arguments)])
        else:
            later.append((forecast, posterior, arguments))
        return forecast, posterior, own

    def complete(self, jobs: list[Job]) -> None:
        for forecast, posterior, arguments in jobs:
            forecast.p_purchase, context, _, _ = kernels.foresee(*arguments)
            posterior.context_id = self._context_ids[context]

    def evidence(self, state: State, move: Move) -> tuple[Posterior, Listing | None, Evidence]:
        """In place of `forecast`: the latest list and the stage's input, without applying the stage."""
        listing, arguments, out = self._arguments(state, move, True)
        _, context, moment, offers = kernels.foresee(*arguments)
        assert moment is not None and offers is not None
        return self._posterior(out, context)[0], listing, Evidence(moment, offers)

    def final(self, summary: Singles) -> tuple[Posterior, Singles]:
        """From the summary of a journey that has closed."""
        out = np.empty(len(self._order), np.float32)
        return self._posterior(
            out, kernels.publish(summary, self._order, self._units, len(self._context_ids), out)
        )

    def _arguments(
        self, state: State, move: Move, raw: bool
    ) -> tuple[Listing | None, tuple[Any, ...], Singles]:
        """The latest list, what `kernels.foresee` takes, and the array that it fills."""
        assert move.facts is not None
        number, choice, state.choice = move.tally.number, state.choice, None
        journey = state.journeys[number]
        considered, listing = journey.considered, journey.listings[-1] if journey.listings else None
        listed = listing.listed if listing else (considered.table[:0], NO_NAMES, 0, False)
        out = np.empty(
            len(self._order) + _VISIT_SCORES + (2 * len(listing.names) if listing else 0), np.float32
        )
        arguments = (
            self._fitted,
            state.belief,
            journey.belief,
            choice or (listed, considered.clicks, NO_CLICK),
            listed,
            considered.table,
            (considered.clicks, state.clicked, state.bought, number),
            _pack_facts(*(move.facts if self._customers else without_history(move.facts))),
            journey.covariates,
            raw,
            out,
        )
        return listing, arguments, out

    def _posterior(self, published: Singles, context: int) -> tuple[Posterior, Singles]:
        ids = self._context_ids
        return Posterior(published[self._posteriors], len(ids), ids[context]), published[self._owns]
