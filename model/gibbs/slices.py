"""Slice sampling of one number between 0 and 1, by shrinkage (Neal, 2003). It needs no tuning."""

from collections.abc import Callable

import numpy as np

_MOST_TRIES = 100


def draw(random: np.random.Generator, log_density: Callable[[float], float], current: float) -> float:
    height = log_density(current) - random.standard_exponential()
    low, high = 0.0, 1.0
    for _ in range(_MOST_TRIES):
        proposal = random.uniform(low, high)
        if log_density(proposal) > height:
            return proposal
        low, high = (proposal, high) if proposal < current else (low, proposal)
    return current
