"""The online update, for one customer at a time. Its frequent steps are in `model.online.steps`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.arrays import Doubles, Singles
from model.draws import Draws
from model.online import population, steps
from model.online.choice import choose
from model.online.forecast import BATCH
from model.online.journey import begin, remember
from model.online.options import PURCHASE, Options, options
from model.online.posterior import Posterior, combine, summarise

_NO_FLAGS = np.zeros(0, np.bool_)


class Pending(NamedTuple):
    """Another open journey of the same customer, which has led to no purchase so far."""

    belief: Singles
    considered: Singles
    matured: float  # the chance that a purchase, if there is to be one, would have come by now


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
        self.globals = self._theta, self._doubts, self._rho, population.normal_points(shape.size, BATCH)
        self._summary_length = 4 * shape.personal + self._contexts
        sigma = population.lower_triangle(draws.sigma.mean(axis=0))
        self._newcomer = np.concatenate([np.zeros(shape.personal), sigma]).astype(np.float32)
        self._length = len(self._newcomer)
        # A probit with one unit error is a choice between two options, at √2 times the scale.
        self._filters = [
            (_filter_options(probit[:-1]), float(probit[-1]))
            for probit in population.filter_probits(draws) * math.sqrt(2)
        ]

    def warm_up(self) -> None:
        """Compile the kernels that its methods call."""
        journey = self.journey(np.full(len(self._shape.query_kinds), np.nan))
        offers = np.ones((1, self._shape.attributes), np.float32)
        customer = self.attend(self.customer(), [Pending(journey, offers, 0.5)])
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
        for belief, considered, matured in others:
            gaussian = steps.count_pending(
                self.globals, gaussian, belief, considered, matured * self._shape.purchases
            )
        return np.concatenate([closed, gaussian])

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
    ) -> Singles:
        """Learn how the attended journey ended, and fold it into the customer for good. Gives its summary."""
        closed, attended = customer[: self._length], customer[-self._length :]
        posterior = self._combine(attended, journey)
        for index in unused_filters:
            among, intercept = self._filters[index]
            self._learn(posterior, journey, among, 1, -intercept)
        if self._shape.purchases:
            basket = options(considered, self._rho, self._size, PURCHASE, _NO_FLAGS)
            self._learn(posterior, journey, basket, bought)
        summary, collapsed = self._summarise(attended, posterior)
        if len(customer) > self._length:  # the other open journeys must stay out of it
            _, collapsed = self._summarise(closed, self._combine(closed, journey))
        closed[:] = collapsed
        return summary

    def _combine(self, gaussian: Singles, journey: Singles) -> Posterior:
        return combine(self._doubts, self._size, self._personal, gaussian, journey)

    def _learn(
        self, posterior: Posterior, journey: Singles, among: Options, outcome: int, advantage: float = 0.0
    ) -> None:
        _, sites = choose(self._theta, self._contexts, posterior[0], among, outcome, advantage)
        remember(self._size, self._contexts, posterior[0], among, sites, journey)

    def _summarise(self, gaussian: Singles, posterior: Posterior) -> tuple[Singles, Singles]:
        """The posterior's summary, and μ's part of it as a Gaussian."""
        summary, collapsed = np.empty(self._summary_length, np.float32), np.empty_like(gaussian)
        summarise(self._theta, self._contexts, gaussian, posterior, summary, collapsed)
        return summary, collapsed


def _filter_options(loadings: Doubles) -> Options:
    count = len(loadings)
    return (
        np.array([0, count, count], np.uint32),
        np.arange(count, dtype=np.uint32),
        loadings.astype(np.float32),
    )
