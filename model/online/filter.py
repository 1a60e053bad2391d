"""The online update and the forecasts, for one customer at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model import queries
from model.arrays import Doubles, Flags, Singles
from model.draws import Draws
from model.online.choice import choose, remember
from model.online.forecast import chances, scatter
from model.online.options import Options, options
from model.online.population import filter_probits, lower_triangle, normal_points, population
from model.online.posterior import Posterior, blend, collapse, combine, summarise

_POINTS = 256  # and as many mirror images
_NO_FLAGS = np.zeros(0, np.bool_)
_NO_CHANCES = np.zeros(0, np.float32)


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

    A customer's belief is two Gaussians over μ: one from the closed journeys, and one that adds the open
    journeys other than the attended one. A journey's belief is a summary of its own events.
    Offers are dense, finite rows of `shape.attributes` singles, and no list is empty.
    """

    def __init__(self, draws: Draws) -> None:
        shape = self._shape = draws.shape
        self._size, self._personal = shape.size, shape.personal
        self._population = population(draws)
        self._points = normal_points(shape.size, _POINTS)
        self._rho = draws.rho.mean(axis=0).astype(np.float32)
        self._ones = np.ones(shape.attributes, np.float32)
        self._newcomer = np.concatenate([np.zeros(shape.personal), lower_triangle(draws.sigma.mean(axis=0))])
        self._half = len(self._newcomer)
        self._log_weights = np.log(draws.weights + 1e-30)
        coefficients = queries.coefficients(shape, draws.query, draws.query_sd)
        self._query = np.ascontiguousarray(coefficients.reshape(draws.weights.size, -1).T)
        # A probit with one unit error is a choice between two options, at √2 times the scale.
        self._filters = [
            (_filter_options(probit[:-1]), float(probit[-1]))
            for probit in filter_probits(draws) * math.sqrt(2)
        ]

    def warm_up(self) -> None:
        """Compile every kernel."""
        customer, journey = self.customer(), self.journey(np.full(len(self._shape.query_kinds), np.nan))
        offers, clicked = np.ones((1, self._shape.attributes), np.float32), np.zeros(1, np.bool_)
        self.attend(customer, journey, [Pending(journey, offers, 0.5)])
        self.click(customer, journey, offers, 0, clicked, 0)
        self.forecast(customer, journey, offers, 0, clicked, offers)
        self.close(customer, journey, offers, 0, range(self._shape.filters))

    def customer(self) -> Singles:
        return np.tile(self._newcomer, 2).astype(np.float32)

    def journey(self, query: Doubles) -> Singles:
        """A journey of which only the query is known, given as a row of `Dataset.queries`."""
        statistics = queries.statistics(self._shape, query[None])[0]
        logs = self._log_weights + (statistics @ self._query).reshape(self._log_weights.shape)
        weights = np.exp(logs - logs.max()).sum(axis=0) + 1e-20
        weights /= weights.sum()
        contexts, size = len(weights), self._size
        belief = np.zeros((2 + size) * contexts + size * (size + 1) // 2, np.float32)
        belief[:contexts], belief[contexts : 2 * contexts] = np.log(weights), weights
        return belief

    def attend(self, customer: Singles, journey: Singles, others: Sequence[Pending]) -> None:
        """Turn to a journey, given all the customer's other open ones. Call it after a `close` too."""
        if not self._shape.customers:
            return
        gaussian = customer[: self._half]
        for other in others:
            gaussian = self._with_pending(gaussian, other)
        customer[self._half :] = gaussian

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
            posterior = self._combine(customer[self._half :], journey)
            self._learn(posterior, journey, self._page(offers, page_type, clicked_before), outcome)

    def filter_used(self, customer: Singles, journey: Singles, index: int) -> None:
        """Learn from the first use of a filter in this journey."""
        among, intercept = self._filters[index]
        self._learn(self._combine(customer[self._half :], journey), journey, among, 0, intercept)

    def close(
        self,
        customer: Singles,
        journey: Singles,
        considered: Singles,
        bought: int,
        unused_filters: Sequence[int],
    ) -> Belief:
        """Learn how the attended journey ended, and fold it into the customer for good."""
        closed, attended = customer[: self._half], customer[self._half :]
        posterior = self._combine(attended, journey)
        for index in unused_filters:
            among, intercept = self._filters[index]
            self._learn(posterior, journey, among, 1, -intercept)
        if self._shape.purchases:
            self._learn(posterior, journey, self._basket(considered), bought)
        belief = self._belief(attended, posterior)
        if self._shape.customers:
            closed[:] = collapse(self._population, self._personal, closed, self._combine(closed, journey))
        return belief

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
        attended, size = customer[self._half :], self._size
        posterior = self._combine(attended, journey)
        centres, noise = scatter(self._population, self._personal, posterior.moments, self._points)
        p_click, p_choice = np.empty(len(offers), np.float32), np.empty(len(offers), np.float32)
        chances(centres, noise, size, self._page(offers, page_type, clicked_before), False, p_click)
        chances(centres, noise, size, self._basket(offers), True, p_choice)
        p_purchase = chances(centres, noise, size, self._basket(considered), True, _NO_CHANCES)
        return Outlook(self._belief(attended, posterior), p_purchase, p_click, p_choice)

    def _combine(self, gaussian: Singles, journey: Singles) -> Posterior:
        return combine(self._population, self._personal, gaussian, journey)

    def _page(self, offers: Singles, page_type: int, clicked_before: Flags) -> Options:
        click = self._personal + page_type
        return options(offers, self._rho, clicked_before, click, click + self._shape.page_types, self._size)

    def _basket(self, offers: Singles) -> Options:
        return options(offers, self._ones, _NO_FLAGS, self._personal - 1, 0, self._size)

    def _learn(
        self, posterior: Posterior, journey: Singles, among: Options, outcome: int, advantage: float = 0.0
    ) -> None:
        chosen = outcome % (len(among.starts) - 1)
        _, sites = choose(self._population, posterior.moments, among, chosen, advantage)
        remember(self._population, posterior.moments, among, sites, journey)

    def _with_pending(self, gaussian: Singles, other: Pending) -> Singles:
        """Its likelihood 1 - matured · P(buy) mixes knowing nothing of a purchase with knowing there is none."""
        posterior = self._combine(gaussian, other.belief)
        result = collapse(self._population, self._personal, gaussian, posterior)
        if self._shape.purchases and other.matured > 0:
            basket = self._basket(other.considered)
            chance, _ = choose(self._population, posterior.moments, basket, len(other.considered), 0.0)
            declined = collapse(self._population, self._personal, gaussian, posterior)
            share = other.matured * chance
            blend(result, declined, share / (share + (1 - other.matured)), self._personal)
        return result

    def _belief(self, gaussian: Singles, posterior: Posterior) -> Belief:
        n = self._personal
        each = summarise(self._population, n, gaussian, posterior)
        return Belief(each[4 * n :], each[2 * n : 3 * n], each[3 * n : 4 * n], each[:n], each[n : 2 * n])


def _filter_options(loadings: Doubles) -> Options:
    count = len(loadings)
    return Options(
        np.array([0, count, count], np.uint32), np.arange(count, dtype=np.uint32), loadings.astype(np.float32)
    )
