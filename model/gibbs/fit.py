"""Run two chains until they agree or their budget is spent."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from model.gibbs import labels
from model.gibbs.chain import Chain
from model.gibbs.diagnostics import Diagnostics, diagnose, summaries
from model.gibbs.likelihood import Likelihood, Mapper
from model.gibbs.search import search
from model.gibbs.sweep import sweep
from model.spec.arrays import Doubles
from model.spec.dataset import Dataset
from model.spec.draws import Draws
from model.spec.shape import Shape

DRAWS = 150

_SEARCH_SWEEPS = 100
_LEAST_SEARCH, _LEAST_SWEEPS = 8, 12  # at any effort
_SEARCH_SHARE = 0.3  # of the time, roughly
_BURN = 0.1  # the share of the sweeps after the search that is thrown away
_WITHIN_REACH, _OVERRUN = 4, 8  # times the budget
_CUSTOMER_BYTES = 800_000_000
_STORED = "weights", "theta", "query", "query_sd", "rho", "loadings", "discount", "strength", "sigma"


def most_customers(shape: Shape) -> int:
    """How many customers' working arrays fit in 800 MB. Give `sample` no more."""
    return _CUSTOMER_BYTES // (6 * shape.personal * (shape.personal + 40))


def _budget(likelihood: Likelihood) -> tuple[float, float]:
    """Each chain's fewest sweeps, and its budget. Cost is judged by size, as a clock would not repeat."""
    factorising = likelihood.customers * likelihood.shape.personal**3
    seconds = 0.002 + 1.5e-8 * likelihood.work + 8e-7 * likelihood.journeys + 1e-10 * factorising
    return min(max(1 / seconds, 200), 400), min(max(9 / seconds, 200), 1000)


class _Keeper:
    """A chain's summaries and evenly spaced draws, for a run whose length is not yet known."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._spacing = chain, 1
        self._history: list[dict[str, float]] = []
        self._kept: dict[int, dict[str, Doubles]] = {}

    @property
    def _burnt(self) -> int:
        return int(_BURN * len(self._history))

    @property
    def history(self) -> list[dict[str, float]]:
        return self._history[self._burnt :]

    def advance(self) -> None:
        sweep(self._chain)
        self._history.append(summaries(self._chain))
        if (done := len(self._history)) % self._spacing == 0:
            self._kept[done] = {name: np.array(getattr(self._chain.state, name)) for name in _STORED}
            self._spacing *= 1 + (len(self._kept) > 2 * DRAWS)
            self._kept = {
                at: self._kept[at] for at in self._kept if at > self._burnt and at % self._spacing == 0
            }

    def draws(self, most: int) -> list[dict[str, Doubles]]:
        kept = list(self._kept.values())
        return [kept[index] for index in np.linspace(0, len(kept) - 1, min(most, len(kept))).astype(int)]


def run(
    chains: list[Chain], agreed: bool, effort: float, each_chain: Mapper, progress: Callable[[float], None]
) -> tuple[Draws, Diagnostics]:
    """Both chains' draws, unaligned. From the fewest sweeps on, each 5% more is followed by a check.

    The chains overrun their budget only while convergence is within reach. One slow summary is waited for.
    """
    check, budget = (max(_LEAST_SWEEPS, round(effort * sweeps)) for sweeps in _budget(chains[0].likelihood))
    keepers, shape = [_Keeper(chain) for chain in chains], chains[0].shape
    for done in count(1):
        list(each_chain(_Keeper.advance, keepers))
        progress(min(done / budget, 1.0))
        if done == check:
            diagnostics = diagnose([keeper.history for keeper in keepers], chains[0].sweeps, agreed)
            hopeless = done >= budget and done * diagnostics.shortfall > _WITHIN_REACH * budget
            if diagnostics.converged or hopeless or done == _OVERRUN * budget:
                break
            check = min(check + max(10, check // 20), budget if done < budget else _OVERRUN * budget)
    kept = [draw for keeper in keepers for draw in keeper.draws(DRAWS // len(chains))]
    stacked = {name: np.stack([draw[name] for draw in kept]) for name in _STORED}
    stacked["sigma"] *= shape.customers
    return Draws(shape, np.arange(stacked["weights"].shape[1]), **stacked), diagnostics


@contextmanager
def threaded(data: Dataset, threads: int) -> Iterator[tuple[Likelihood, Mapper]]:
    """The likelihood on so many threads, and a `map` for chains, of which one keeps them busy while the other
    is between passes. BLAS gets only one thread, so that its sums always round alike."""
    with threadpool_limits(1), ThreadPoolExecutor(threads) as for_blocks, ThreadPoolExecutor(2) as for_chains:
        likelihood = Likelihood(data, for_blocks.map if threads > 1 else map)
        yield likelihood, for_chains.map if threads > 1 and len(likelihood.blocks) > 1 else map


def sample(
    data: Dataset,
    *,
    seed: int,
    threads: int,
    effort: float = 1.0,
    start: Draws | None = None,
    cold: bool = False,
    first_free_id: int = 1,
    progress: Callable[[float], None] | None = None,
) -> tuple[Draws, Diagnostics]:
    """Draw the global parameters from their posterior. A seed gives the same draws on any number of threads.

    The customers must be in random order. `effort` scales the number of sweeps. `start`, which must have the
    data's dimensions, has the context ids to keep, and one chain begins there unless `cold`. Other contexts
    are numbered from `first_free_id`, or from above those ids. `progress` gets the share done.
    """

    def report(before: float, share: float, done: float) -> None:
        if progress:
            progress(before + share * done)

    with threaded(data, threads) as (likelihood, each_chain):
        sweeps = max(_LEAST_SEARCH, round(_SEARCH_SWEEPS * effort**0.7))
        searching, running = (
            partial(report, 0, _SEARCH_SHARE),
            partial(report, _SEARCH_SHARE, 0.99 - _SEARCH_SHARE),
        )
        searching(0)
        chains, agreed = search(
            likelihood, data.queries, None if cold else start, seed, sweeps, each_chain, searching
        )
        draws, diagnostics = run(chains, agreed, effort, each_chain, running)
        information = chains[0].curvature.of_a_journey
        draws = labels.prune(labels.align(draws, information), information)
        draws = labels.name(draws, start, information, first_free_id)
    report(0, 1, 1)
    return draws, diagnostics
