"""Run the chain until it has mixed or its budget is spent."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from model.arrays import Doubles
from model.dataset import Dataset
from model.draws import Draws
from model.gibbs import labels
from model.gibbs.chain import Chain
from model.gibbs.diagnostics import Diagnostics, diagnose, summaries
from model.gibbs.likelihood import Likelihood
from model.gibbs.priors import Priors
from model.gibbs.start import cold, warm
from model.gibbs.sweep import tune, updates
from model.shape import Shape

DRAWS = 150

_FEWEST_SWEEPS = 30
_FIRST_CHECK = 600
_ENOUGH_RHAT, _ENOUGH_ESS = 1.05, 30.0
_CUSTOMER_BYTES = 800_000_000


def most_customers(shape: Shape) -> int:
    """How many customers' curvatures fit in 800 MB. Give `sample` no more."""
    return _CUSTOMER_BYTES // (4 * shape.personal * (shape.personal + 40))


def _budget(likelihood: Likelihood, is_warm: bool) -> int:
    """The most sweeps. It depends on the data's size and never on a clock, so that a seed repeats."""
    seconds = 0.006 + 5e-8 * likelihood.work
    return round(
        min(2000, 170 / seconds)
        if is_warm
        else max(min(2000, 30 / seconds), min(3000 * seconds, 900) / seconds * min(1, seconds / 0.2))
    )


def _snapshot(chain: Chain) -> dict[str, Doubles]:
    state = chain.state
    names = ("weights", "theta", "query", "query_sd", "rho", "loadings", "discount", "strength")
    return {name: np.array(getattr(state, name)) for name in names} | {
        "sigma": state.sigma * chain.shape.customers
    }


def run(
    chain: Chain, sweeps: int, burn: float, effort: float, progress: Callable[[float], None]
) -> tuple[Draws, Diagnostics]:
    """Draws of every context, unaligned, from after the first `burn` share of however many sweeps it took."""
    history, snapshots, thinning = [], {}, 1
    check = max(_FEWEST_SWEEPS, round(_FIRST_CHECK * effort))
    for done in range(1, sweeps + 1):
        tune(chain, done - 1)
        for update in updates(chain.shape):
            update(chain)
        history.append(summaries(chain.shape, chain.state))
        if done % thinning == 0:
            snapshots[done] = _snapshot(chain)
        if len(snapshots) > 2 * DRAWS:
            thinning *= 1 + (sum(at > burn * done for at in snapshots) >= 2 * DRAWS)
            snapshots = {
                at: kept for at, kept in snapshots.items() if at > burn * done and at % thinning == 0
            }
        progress(done / sweeps)
        if done in (check, sweeps):
            diagnostics = diagnose(history[int(burn * done) :], done)
            if (
                max(diagnostics.rhat.values()) <= _ENOUGH_RHAT
                and min(diagnostics.ess.values()) >= _ENOUGH_ESS
            ):
                break
            check += check // 5
    late = [kept for at, kept in snapshots.items() if at > burn * done]
    chosen = [late[index] for index in np.linspace(0, len(late) - 1, min(DRAWS, len(late))).astype(int)]
    stacked = {name: np.stack([kept[name] for kept in chosen]) for name in chosen[0]}
    return Draws(chain.shape, np.arange(len(chain.state.weights)), **stacked), diagnostics


def sample(
    data: Dataset,
    *,
    seed: int,
    threads: int,
    effort: float = 1.0,
    start: Draws | None = None,
    progress: Callable[[float], None] | None = None,
) -> tuple[Draws, Diagnostics]:
    """Draw the global parameters from their posterior. A seed gives the same draws on any number of threads.

    `effort` scales the number of sweeps. `start`, which must have the data's shape, is where to begin and
    whose context ids to keep. `progress` gets the share of the budget spent, and 1 at the end.
    """
    random, priors, report = np.random.default_rng(seed), Priors(), progress or (lambda _: None)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        likelihood = Likelihood(data, pool.map if threads > 1 else map)
        chain = cold(likelihood, priors, random) if start is None else warm(likelihood, priors, random, start)
        sweeps = max(_FEWEST_SWEEPS, round(effort * _budget(likelihood, start is not None)))
        draws, diagnostics = run(chain, sweeps, 1 / 3 if start is None else 1 / 10, effort, report)
        information = chain.curvature.contexts.sum(0) / likelihood.journeys
        draws = labels.prune(labels.align(draws, information), information)
        if start is not None:
            draws = labels.inherit(draws, start, information)
    report(1.0)
    return draws, diagnostics
