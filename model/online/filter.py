"""The online update, for one customer at a time. Clicks and forecasts are kernels of `steps` alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.arrays import Doubles, Singles
from model.draws import Draws
from model.lanes import WIDTH
from model.online import population, steps
from model.online.forecast import BATCH
from model.online.journey import begin
from model.padded import aligned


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
        self._size, self._contexts = shape.size, len(draws.context_ids)
        self._query_terms = aligned(population.query_terms(draws))
        self._query_starts = np.array(shape.query_starts)
        rho = draws.rho.mean(axis=0).astype(np.float32)
        theta, doubts = map(aligned, population.theta_moments(draws))
        points = population.normal_points(shape.size, BATCH).reshape(shape.size, -1, WIDTH).swapaxes(0, 1)
        self.globals = theta, doubts, rho, aligned(points)
        sigma = population.lower_triangle(draws.sigma.mean(axis=0))
        self._newcomer = np.concatenate([np.zeros(shape.personal), sigma]).astype(np.float32)
        self._length = len(self._newcomer)
        # A probit with one unit error is a choice between two options, at √2 times the scale.
        self._filters = (population.filter_probits(draws) * math.sqrt(2)).astype(np.float32, order="C")

    def warm_up(self) -> None:
        """Compile the kernels that its methods call."""
        journey = self.journey(np.full(len(self._shape.query_kinds), np.nan))
        offers = np.ones((1, self._shape.attributes), np.float32)
        customer = self.attend(self.customer(), [Pending(journey, offers, 0.5)])
        steps.use_filter(self.globals, customer, journey, np.zeros(self._shape.personal, np.float32))
        self.close(customer, journey, offers, 0, ())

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
        steps.use_filter(self.globals, customer, journey, self._filters[index])

    def close(
        self,
        customer: Singles,
        journey: Singles,
        considered: Singles,
        bought: int,
        unused_filters: Sequence[int],
    ) -> Singles:
        """Learn how the attended journey ended, and fold it into the customer for good. Gives its summary."""
        unused = self._filters[list(unused_filters)] if unused_filters else self._filters[:0]
        return steps.close(
            self.globals,
            customer,
            journey,
            unused,
            considered[: None if self._shape.purchases else 0],
            bought,
        )
