"""The refit on simulated data like the journey paper's: mixing, time, memory, threads and scaling.

Each measurement runs in a process of its own, so that its peak memory is its own. The whole takes about
a quarter of an hour on two idle cores.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.appendix_b import AppendixB
from model.gibbs.chain import Chain
from model.gibbs.curvature import Curvature
from model.gibbs.diagnostics import RHAT_LIMIT, Diagnostics, summaries
from model.gibbs.fit import sample, threaded
from model.gibbs.likelihood import Likelihood
from model.gibbs.priors import Priors
from model.gibbs.start import begin
from model.gibbs.sweep import sweep
from model.spec.dataset import Dataset
from model.spec.draws import Draws
from tests.gibbs.worlds import paper_world, starts


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def timed(job: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, wall seconds and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    return job(), time.perf_counter() - wall, time.process_time() - cpu


@contextmanager
def started(data: Dataset, seed: int, threads: int, start: Draws) -> Iterator[Chain]:
    with threaded(data, threads) as (likelihood, _):
        priors = Priors(contexts=len(start.context_ids))
        yield begin(likelihood, priors, np.random.default_rng(seed), start, settling=36)


def peak_gigabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def median_ess(diagnostics: Diagnostics) -> float:
    return float(
        np.median(
            [size for name, size in diagnostics.ess.items() if name.startswith(("mean", "customer_sd"))]
        )
    )


def refit(data: Dataset, start: Draws | None, effort: float) -> tuple[Draws, float]:
    """Also gives the median effective draws per CPU-second, with the start and the burn-in paid for."""
    (draws, found), wall, cpu = timed(
        lambda: sample(data, seed=int(start is not None), threads=2, effort=effort, start=start)
    )
    rhat = np.array(list(found.rhat.values()))
    click.echo(
        f"{'Cold' if start is None else 'Warm'} refit: {wall:.0f} s ({cpu:.0f} CPU-s), "
        f"{found.chains} × {found.sweeps} sweeps, {peak_gigabytes():.2f} GB, "
        f"{len(draws.context_ids)} contexts\n"
        f"  R-hat: largest {rhat.max():.3f}, {np.sum(rhat > RHAT_LIMIT)} of {len(rhat)} too high; "
        f"ESS: least {min(found.ess.values()):.0f}, median {median_ess(found):.0f}"
    )
    return draws, median_ess(found) / cpu


def correlation_time(trace: np.ndarray, variance: float) -> float:
    """Sweeps for one effective draw, from a run too short to show the posterior variance by itself.

    The autocorrelation comes from the variogram and the known variance. Past a quarter of the run it is taken
    to fall exponentially. A mixture of fast and slow modes falls later than that, which flatters it.
    """
    correlation, sweeps = 1.0, 1.0
    for lag in range(1, len(trace) // 4 + 1):
        correlation = 1 - np.mean((trace[lag:] - trace[:-lag]) ** 2) / (2 * variance)
        if correlation <= 0:
            return sweeps
        sweeps += 2 * correlation
    return sweeps - 2 * correlation * lag / np.log(correlation)


def baseline(data: Dataset, start: Draws, seconds: float) -> float:
    """Appendix B's effective draws per CPU-second. It starts in the posterior, free of charge."""
    with started(data, 2, 2, start) as chain:
        for _ in range(20):
            sweep(chain)
        sampler, history, began = AppendixB(data, chain), [], time.process_time()
        while time.process_time() - began < seconds:
            sampler.sweep()
            history.append(summaries(chain))
    means, sds = (
        np.einsum("dc,dck->dk", start.weights, start.theta),
        np.sqrt(np.einsum("dkk->dk", start.sigma)),
    )
    variances = np.hstack([means, sds]).var(0, ddof=1)
    traces = np.array([list(found.values()) for found in history]).T
    sweeps = np.median([correlation_time(*each) for each in zip(traces, variances, strict=False)])
    click.echo(
        f"Appendix B: {len(history)} sweeps of {seconds / len(history):.3f} CPU-s; "
        f"the median summary needs {sweeps:.0f} of them for an effective draw"
    )
    return len(history) / sweeps / seconds


def sweep_seconds(chain: Chain) -> np.ndarray:
    """Wall and CPU. The median of three leaves out the rare measurements of curvature."""
    return np.median([timed(lambda: sweep(chain))[1:] for _ in range(3)], axis=0)


def threads(data: Dataset, start: Draws) -> None:
    with started(data, 3, 1, start) as one, started(data, 3, 2, start) as two:
        slow, fast = np.median([(sweep_seconds(one)[0], sweep_seconds(two)[0]) for _ in range(5)], axis=0)
    click.echo(f"A sweep: {slow:.3f} s on one thread, {fast:.3f} s on two: {slow / fast:.2f} times as fast")


def repeated(data: Dataset, copies: int) -> Dataset:
    lists = len(data.offer_start) - 1
    arrays = {}
    for name in (field.name for field in fields(data) if field.name != "shape"):
        values = getattr(data, name)
        if name.endswith("_start"):
            arrays[name] = starts(np.tile(np.diff(values), copies))
        elif name in ("considered", "page_list"):
            arrays[name] = np.concatenate([values + copy * lists for copy in range(copies)])
        else:
            arrays[name] = np.concatenate([values] * copies)
    return replace(data, **arrays)


def scaled(data: Dataset, start: Draws, copies: int) -> tuple[float, float]:
    """A sweep's CPU-seconds on one thread, and the peak memory, with every customer repeated."""
    with started(data, 4, 2, start) as small:
        mu, context = np.tile(small.state.mu, (copies, 1)), np.tile(small.state.context, copies)
        likelihood = Likelihood(repeated(data, copies))
        curvature = Curvature.blank(likelihood, len(small.state.weights))
        chain = Chain(
            likelihood, small.priors, replace(small.state, mu=mu, context=context), curvature, small.random
        )
        return sweep_seconds(chain)[1], peak_gigabytes()


@click.command()
@click.option("--customers", default=5000, show_default=True)
@click.option("--effort", default=1.0, show_default=True)
@click.option("--baseline-seconds", default=120.0, show_default=True)
def main(customers: int, effort: float, baseline_seconds: float) -> None:
    sample(paper_world(0, 20)[1], seed=0, threads=1, effort=0.001)  # compiles
    _, data = paper_world(0, customers, open_share=0.0)
    lengths = np.diff(data.offer_start)
    alternatives = (lengths[data.page_list] + 2) @ np.diff(data.occasion_start) + np.sum(
        lengths[data.considered] + 1
    )
    click.echo(
        f"{customers:,} customers, {len(data.bought):,} journeys, {alternatives:,} alternatives, "
        f"{np.sum(data.outcomes >= 0):,} clicks, {np.sum(data.bought >= 0):,} purchases"
    )
    cold, cold_rate = apart(refit, data, None, effort)
    warm, warm_rate = apart(refit, data, cold, effort)
    kept = np.isin(warm.context_ids, cold.context_ids) @ warm.weights.mean(0)
    click.echo(f"  {kept:.0%} of journeys are in contexts that kept their id")
    rate = apart(baseline, data, warm, baseline_seconds)
    click.echo(
        f"Median ESS per CPU-second: cold {cold_rate / rate:.0f} times that, warm {warm_rate / rate:.0f}"
    )
    apart(threads, data, warm)
    small, large = (np.array(apart(scaled, data, warm, copies)) for copies in (1, 10))
    time_ratio, memory_ratio = large / small
    click.echo(
        f"Ten times the data: {time_ratio:.1f} times a sweep's time, {memory_ratio:.1f} times the memory"
    )


if __name__ == "__main__":
    main()
