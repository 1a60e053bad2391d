"""Fitting the visit model to more moments than memory holds, by divide and conquer.

Each block of customers is fitted alone, and the estimates are averaged. With large blocks, that is as good to
first order as one fit to them all.
"""

from dataclasses import replace

import numpy as np

from model.spec.arrays import Doubles
from model.spec.facts import Moments
from model.visits import fit
from model.visits.scores import VisitModel

MOST_BLOCKS = 20
"""By then the standard errors are under a quarter of one block's, and later moments are passed over."""


class BlockFits:
    """Takes the moments of one shard of customers after another, in a random order."""

    def __init__(self, idle: float) -> None:
        self._idle, self._size = idle, 0
        self._waiting: list[Moments] = []
        self._fits: list[VisitModel] = []
        self._sizes: list[int] = []

    def add(self, moments: Moments) -> None:
        if self._size and self._size + len(moments.then) > fit.MOST_MOMENTS:
            self._fit()
        if len(self._fits) < MOST_BLOCKS:
            self._waiting.append(moments)
            self._size += len(moments.then)

    def finish(self) -> VisitModel:
        # A small last block would add more of the priors than of the data.
        if not self._fits or self._size >= fit.MOST_MOMENTS / 10:
            self._fit()
        if len(self._fits) == 1:
            return self._fits[0]

        def mean(name: str) -> Doubles:
            return np.average([getattr(each, name) for each in self._fits], 0, self._sizes)

        lows, highs = np.stack([each.limits for each in self._fits], 1)
        return replace(
            self._fits[0],
            weights=mean("weights"),
            limits=np.array([lows.min(0), highs.max(0)]),
            page_rates=mean("page_rates"),
            mixture=mean("mixture"),
        )

    def _fit(self) -> None:
        block, self._waiting = _joined(self._waiting), []
        self._fits.append(fit.fit(block, self._idle))
        self._sizes.append(min(self._size, fit.MOST_MOMENTS))
        self._size = 0


def _joined(parts: list[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])}
    sizes = [len(part.then) for part in parts]
    for name in "customer", "journey":  # each part numbers its own from 0
        firsts = np.cumsum([0, *(getattr(part, name).max(initial=-1) + 1 for part in parts[:-1])])
        columns[name] += firsts.repeat(sizes)
    return Moments(**columns)
