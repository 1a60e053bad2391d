"""The filter with its two frequent steps as methods on dense offers. The worker calls them from kernels."""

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


class Filter(online.Filter):
    def belief(self, summary):
        *parts, contexts = np.split(summary, self._shape.personal * np.arange(1, 5))
        return Belief(contexts, *parts)

    def click(self, customer, journey, offers, page_type, clicked_before, outcome):
        if self._shape.clicks:
            posterior = steps.meet(self.globals, customer, journey)
            steps.click(self.globals, posterior, journey, (offers, page_type, clicked_before), outcome)

    def forecast(self, customer, journey, offers, page_type, clicked_before, considered):
        page, posterior = (offers, page_type, clicked_before), steps.meet(self.globals, customer, journey)
        summary, *chances = steps.forecast(self.globals, customer, posterior, page, considered)
        return Outlook(self.belief(summary), *chances)
