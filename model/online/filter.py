"""The online update and the forecasts, for one customer at a time."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from model.arrays import Doubles, Flags, Singles
from model.dataset import NO_PURCHASE
from model.draws import Draws
from model.online import population, steps
from model.online.choice import choose
from model.online.forecast import BATCH
from model.online.journey import begin, remember
from model.online.options import PURCHASE, Options, options
from model.online.posterior import Posterior, blend, combine, summarise

_NO_FLAGS = np.zeros(0, np.bool_)


class Pending(NamedTuple):
    """Another open journey of the same customer, which has led to no purchase so far."""

    belief: Singles
    considered: Singles
    matured: float  # the chance that a purchase, if there is to be one, would have come by now


class Belief(NamedTuple):
    contexts: Singles
    mean: Singles  # of θ + μ
    sd: Singles
    own_mean: Singles  # of μ, counting all open journeys
    own_sd: Singles


class Outlook(NamedTuple):
    belief: Belief
    p_purchase: float  # over the considered offers
    p_click: Singles  # that the next action is a click on the offer
    p_choice: Singles  # that the offer is the one bought, given that one on its page is


class Filter:
    """Revises beliefs in place. It keeps no state of its own, so threads may share one.

    A customer's belief is a Gaussian over μ from the closed journeys. While journeys other than the attended
    one are open, a second Gaussian follows it, which counts those too. A journey's belief is a summary of
    its own events.

    Offers are dense, finite rows of `shape.attributes` singles, and no list is empty.
    """

    def __init__(self, draws: Draws) -> None:
        shape = self._shape = draws.shape
        self._size, self._personal, self._contexts = shape.size, shape.personal, len(draws.context_ids)
        self._theta, self._doubts = population.theta_moments(draws)
        self._query_terms, self._query_starts = population.query_terms(draws), np.array(shape.query_starts)
        self._rho = draws.rho.mean(axis=0).astype(np.float32)
        self._globals = self._theta, self._doubts, self._rho, population.normal_points(shape.size, BATCH)
        self._summary_length = 4 * shape.personal + self._contexts
        ends = [*range(0, 5 * shape.personal, shape.personal), self._summary_length]
        # A summary ends with the context chances, and a Belief starts with them.
        self._parts = itemgetter(*(slice(*ends[part : part + 2]) for part in (4, 0, 1, 2, 3)))
        sigma = population.lower_triangle(draws.sigma.mean(axis=0))
        self._newcomer = np.concatenate([np.zeros(shape.personal), sigma]).astype(np.float32)
        self._length = len(self._newcomer)
        # A probit with one unit error is a choice between two options, at √2 times the scale.
        self._filters = [
            (_filter_options(probit[:-1]), float(probit[-1]))
            for probit in population.filter_probits(draws) * math.sqrt(2)
        ]

    def warm_up(self) -> None:
        """Compile every kernel."""
        journey = self.journey(np.full(len(self._shape.query_kinds), np.nan))
        offers, clicked = np.ones((1, self._shape.attributes), np.float32), np.zeros(1, np.bool_)
        customer = self.attend(self.customer(), [Pending(journey, offers, 0.5)])
        self.click(customer, journey, offers, 0, clicked, 0)
        self.forecast(customer, journey, offers, 0, clicked, offers)
        self.close(customer, journey, offers, 0, range(self._shape.filters))

    def customer(self) -> Singles:
        return self._newcomer.copy()

    def journey(self, query: Doubles) -> Singles:
        """A journey of which only the query is known, given as a row of `Dataset.queries`."""
        return begin(self._query_terms, self._query_starts, query, self._size, self._contexts)

    def attend(self, customer: Singles, others: Sequence[Pending]) -> Singles:
        """The customer's belief on turning to a journey, given all their other open ones.

        Call it before a journey's first use, at each switch between journeys, and after a `close`.
        """
        closed = gaussian = customer[: self._length]
        if not (others and self._shape.customers):
            return closed
        for other in others:
            gaussian = self._with_pending(gaussian, other)
        return np.concatenate([closed, gaussian])

    def click(
        self,
        customer: Singles,
        journey: Singles,
        offers: Singles,
        page_type: int,
        clicked_before: Flags,
        outcome: int,
    ) -> None:
        """Learn from a click occasion, whose outcome is an offer's index, SEARCH or LEAVE."""
        if self._shape.clicks:
            page = offers, page_type, clicked_before
            steps.click(self._globals, customer[-self._length :], journey, page, outcome)

    def filter_used(self, customer: Singles, journey: Singles, index: int) -> None:
        """Learn from the first use of a filter in this journey."""
        among, intercept = self._filters[index]
        self._learn(self._combine(customer[-self._length :], journey), journey, among, 0, intercept)

    def close(
        self,
        customer: Singles,
        journey: Singles,
        considered: Singles,
        bought: int,
        unused_filters: Sequence[int],
    ) -> Belief:
        """Learn how the attended journey ended, and fold it into the customer for good."""
        closed, attended = customer[: self._length], customer[-self._length :]
        posterior = self._combine(attended, journey)
        for index in unused_filters:
            among, intercept = self._filters[index]
            self._learn(posterior, journey, among, 1, -intercept)
        if self._shape.purchases:
            self._learn(posterior, journey, self._basket(considered), bought)
        summary, collapsed = self._summarise(attended, posterior)
        if len(customer) > self._length:  # the other open journeys must stay out of it
            _, collapsed = self._summarise(closed, self._combine(closed, journey))
        closed[:] = collapsed
        return self._belief(summary)

    def forecast(
        self,
        customer: Singles,
        journey: Singles,
        offers: Singles,
        page_type: int,
        clicked_before: Flags,
        considered: Singles,
    ) -> Outlook:
        """What may follow on a page of the attended journey. Changes nothing."""
        count, page = len(offers), (offers, page_type, clicked_before)
        out = np.empty(2 * count + self._summary_length, np.float32)
        p_purchase = steps.forecast(self._globals, customer[-self._length :], journey, page, considered, out)
        return Outlook(self._belief(out[2 * count :]), p_purchase, out[:count], out[count : 2 * count])

    def _combine(self, gaussian: Singles, journey: Singles) -> Posterior:
        return combine(self._doubts, self._size, self._personal, gaussian, journey)

    def _basket(self, offers: Singles) -> Options:
        return options(offers, self._rho, self._size, PURCHASE, _NO_FLAGS)

    def _learn(
        self, posterior: Posterior, journey: Singles, among: Options, outcome: int, advantage: float = 0.0
    ) -> None:
        _, sites = choose(self._theta, self._contexts, posterior[0], among, outcome, advantage)
        remember(self._size, self._contexts, posterior[0], among, sites, journey)

    def _with_pending(self, gaussian: Singles, other: Pending) -> Singles:
        """Its likelihood, 1 - matured·P(buy), mixes knowing nothing with knowing that it bought nothing."""
        posterior = self._combine(gaussian, other.belief)
        _, result = self._summarise(gaussian, posterior)
        if self._shape.purchases and other.matured > 0:
            basket = self._basket(other.considered)
            chance, _ = choose(self._theta, self._contexts, posterior[0], basket, NO_PURCHASE, 0.0)
            share = other.matured * chance / (other.matured * chance + (1 - other.matured))
            blend(result, self._summarise(gaussian, posterior)[1], share, self._personal)
        return result

    def _summarise(self, gaussian: Singles, posterior: Posterior) -> tuple[Singles, Singles]:
        """The posterior's summary, and μ's part of it as a Gaussian."""
        summary, collapsed = np.empty(self._summary_length, np.float32), np.empty_like(gaussian)
        summarise(self._theta, self._contexts, gaussian, posterior, summary, collapsed)
        return summary, collapsed

    def _belief(self, summary: Singles) -> Belief:
        return Belief._make(self._parts(summary))


def _filter_options(loadings: Doubles) -> Options:
    count = len(loadings)
    return (
        np.array([0, count, count], np.uint32),
        np.arange(count, dtype=np.uint32),
        loadings.astype(np.float32),
    )
