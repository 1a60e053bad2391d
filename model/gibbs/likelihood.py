"""A pass over the journeys, in blocks of whole customers. The blocks depend on the data alone, and no
kernel draws random numbers, so the thread count changes nothing."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from enum import Flag, auto
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from model._native.jit import borrowing
from model.gibbs import occasions
from model.gibbs.occasions import Sums
from model.gibbs.state import State
from model.gibbs.tiles import Designs, pack
from model.spec import queries
from model.spec.arrays import Doubles, Flags, Integers, Singles
from model.spec.dataset import Dataset

Result = TypeVar("Result")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""`map`, or a thread pool's."""

_BLOCK_WORK = 500_000  # alternatives
_OCCASION_WORK = 15  # what an occasion costs beside its alternatives
_BLOCK_INFORMATION = 4_000_000  # singles


class Part(Flag):
    CLICKS = auto()
    PURCHASES = auto()
    FILTERS = auto()
    ALL = CLICKS | PURCHASES | FILTERS


class Fit(NamedTuple):
    """How well each journey's behaviour is explained."""

    log: Doubles  # [journey]
    gradient: Singles  # [journey, size]

    def take(self, other: "Fit", journeys: Flags) -> None:
        _copy_rows(other.log, other.gradient, journeys, self.log, self.gradient)

    def swap(self, old: "Fit", new: "Fit", stretch: Doubles) -> None:
        """Exchange one part of the likelihood, and multiply the gradient of the rest by `stretch`."""
        log, gradient = self
        log += new.log - old.log
        gradient -= old.gradient
        gradient *= stretch.astype(np.float32)
        gradient += new.gradient

    def total(self, groups: Integers, count: int, width: int) -> tuple[Doubles, Doubles]:
        """The log likelihood of each group of journeys, and the first `width` entries of its gradient."""
        gradient = np.zeros((count, width))
        add_rows(self.gradient, groups, gradient)
        return np.bincount(groups, self.log, count).astype(float, copy=False), gradient


@borrowing
def _copy_rows(log: Doubles, gradient: Singles, chosen: Flags, to_log: Doubles, to_gradient: Singles) -> None:
    for row in range(len(log)):
        if chosen[row]:
            to_log[row] = log[row]
            for k in range(gradient.shape[1]):
                to_gradient[row, k] = gradient[row, k]


@borrowing
def add_rows(rows: Singles | Doubles, groups: Integers, sums: Doubles) -> None:
    """Add the start of each row to its group's."""
    for row in range(len(rows)):
        group = np.uint64(groups[row])
        for k in range(sums.shape[1]):
            sums[group, k] += rows[row, k]


class Likelihood:
    def __init__(self, data: Dataset, mapper: Mapper = map) -> None:
        shape = self.shape = data.shape
        self.customers, self.journeys = len(data.journey_start) - 1, len(data.bought)
        self.journey_start = data.journey_start
        self.customer = np.repeat(np.arange(self.customers), np.diff(data.journey_start))
        self.statistics = queries.statistics(shape, data.queries)
        self.filters_used = data.filters_used
        self.numeric = np.isin(np.arange(shape.attributes), data.columns[data.values < 0])
        """[attribute]: a standardised number, as against a 0/1 level."""

        lengths = np.diff(data.offer_start) + _OCCASION_WORK
        on_pages = np.concatenate([[0], np.cumsum(lengths[data.page_list] * np.diff(data.occasion_start))])
        work = np.diff(on_pages[data.page_start]) * shape.clicks + lengths[data.considered]
        self.work = int(work.sum())
        """The cost of a pass, in alternatives."""
        load = np.maximum(work / _BLOCK_WORK, shape.size**2 / _BLOCK_INFORMATION)
        before = np.concatenate([[0], np.cumsum(load)])[data.journey_start]
        pieces = 1 if before[-1] < 0.2 else 2 * int(np.ceil(before[-1] / 2))
        cuts = np.searchsorted(before, np.linspace(0, before[-1], pieces, endpoint=False))
        self.blocks = [slice(*ends) for ends in pairwise(sorted({*cuts.tolist(), self.customers}))]
        """Runs of customers."""
        self._mapper = mapper if len(self.blocks) > 1 else map

        designs, self._room = Designs(data), int(np.diff(data.offer_start).max()) + 3
        kinds = {Part.CLICKS: designs.clicks} if shape.clicks else {}
        kinds |= {Part.PURCHASES: designs.purchases} if shape.purchases else {}
        self._tiles = {
            block.start: {part: pack(kind(self.journeys_of(block))) for part, kind in kinds.items()}
            for block in self.blocks
        }

    def leading(self, journeys: int) -> "Likelihood":
        """That of the first blocks alone, as few as hold so many journeys. It shares their tiles."""
        part = copy(self)
        part.blocks = [block for block in self.blocks if self.journey_start[block.start] < journeys]
        part.customers = part.blocks[-1].stop
        part.journey_start = self.journey_start[: part.customers + 1]
        part.journeys = int(part.journey_start[-1])
        part.work = self.work * part.journeys // self.journeys
        part.customer = self.customer[: part.journeys]
        part.statistics = self.statistics[: part.journeys]
        part.filters_used = self.filters_used[: part.journeys]
        return part

    def each_block(self, job: Callable[[slice], Result]) -> Iterator[Result]:
        return self._mapper(job, self.blocks)

    def journeys_of(self, customers: slice) -> slice:
        return slice(int(self.journey_start[customers.start]), int(self.journey_start[customers.stop]))

    def evaluate(self, state: State, parts: Part = Part.ALL) -> Fit:
        fit = Fit(np.zeros(self.journeys), np.zeros((self.journeys, self.shape.size), np.float32))
        unwanted = np.empty((0, 0, 0), np.float32)

        def add(block: slice) -> None:
            rows = self.journeys_of(block)
            self._add(state, parts, block, Sums(fit.log[rows], fit.gradient[rows], unwanted))

        list(self.each_block(add))
        return fit

    def derivatives(self, state: State, parts: Part, block: slice) -> Sums:
        """For each journey of a block. The information is close to minus the Hessian, and never negative."""
        rows, size = self.journeys_of(block), self.shape.size
        count = rows.stop - rows.start
        sums = Sums(
            np.zeros(count), np.zeros((count, size), np.float32), np.zeros((count, size, size), np.float32)
        )
        self._add(state, parts, block, sums)
        return sums

    def _add(self, state: State, parts: Part, block: slice, sums: Sums) -> None:
        shape, rows, b = self.shape, self.journeys_of(block), np.empty_like(sums.gradient)
        occasions.preferences(state.theta, state.mu, state.context[rows], self.customer[rows], b)
        scratch = occasions.scratch_for(shape.size, self._room, inform=len(sums.information) > 0)
        for part, tiles in self._tiles[block.start].items():
            if tiles and part in parts:
                stretch = np.ones(shape.size, np.float32)
                stretch[: shape.attributes] = state.rho if part is Part.CLICKS else 1.0
                occasions.add_choices(tiles, b, rows.start, stretch, scratch, sums)
        if shape.filters and Part.FILTERS in parts:
            occasions.add_filters(self.filters_used[rows], b, state.loadings.astype(np.float32), sums)
