"""The filter's steps as methods on dense offers. The worker calls them from `model.scoring.kernels`."""

from typing import NamedTuple

import numpy as np

from model.online import filter as online
from model.online import steps


class Belief(NamedTuple):
    contexts: np.ndarray
    mean: np.ndarray  # of θ + μ
    sd: np.ndarray
    own_mean: np.ndarray  # of μ, counting all open journeys
    own_sd: np.ndarray


class Outlook(NamedTuple):
    belief: Belief
    p_purchase: float
    p_click: np.ndarray
    p_choice: np.ndarray


class Pending(NamedTuple):
    """Another open journey of the same customer, which has led to no purchase so far."""

    belief: np.ndarray
    considered: np.ndarray
    matured: float


class Filter(online.Filter):
    def belief(self, summary):
        *parts, contexts = np.split(summary, self.shape.personal * np.arange(1, 5))
        return Belief(contexts, *parts)

    def click(self, customer, journey, offers, page_type, clicked_before, outcome):
        if self.shape.clicks:
            posterior = steps.meet(self.globals, customer, journey)
            steps.click(self.globals, posterior, journey, (offers, page_type, clicked_before), outcome)

    def attend(self, customer, others):
        closed = gaussian = customer[: len(self.customer())]
        if not (others and self.shape.customers):
            return closed
        for belief, considered, matured in others:
            matured *= self.shape.purchases
            gaussian = steps.count_pending(self.globals, gaussian, belief, considered, matured)
        return np.concatenate([closed, gaussian])

    def filter_used(self, customer, journey, index):
        steps.use_filter(self.globals, customer, journey, self.probits[index])

    def close(self, customer, journey, considered, bought, unused_filters):
        posterior, unused = steps.meet(self.globals, customer, journey), self.probits[list(unused_filters)]
        considered = considered[: None if self.shape.purchases else 0]
        return steps.close(self.globals, customer, posterior, journey, unused, considered, bought)

    def forecast(self, customer, journey, offers, page_type, clicked_before, considered):
        page, posterior = (offers, page_type, clicked_before), steps.meet(self.globals, customer, journey)
        summary, *chances = steps.forecast(self.globals, customer, posterior, page, considered)
        return Outlook(self.belief(summary), *chances)
