"""The filter with its two frequent steps as methods on dense offers. The worker calls them from kernels."""

from typing import NamedTuple

import numpy as np

from model.online import filter as online
from model.online import steps


class Outlook(NamedTuple):
    belief: online.Belief
    p_purchase: float
    p_click: np.ndarray
    p_choice: np.ndarray


class Filter(online.Filter):
    def click(self, customer, journey, offers, page_type, clicked_before, outcome):
        if self._shape.clicks:
            steps.click(self.globals, customer, journey, (offers, page_type, clicked_before), outcome)

    def forecast(self, customer, journey, offers, page_type, clicked_before, considered):
        page = offers, page_type, clicked_before
        summary, *chances = steps.forecast(self.globals, customer, journey, page, considered)
        return Outlook(self.belief(summary), *chances)
