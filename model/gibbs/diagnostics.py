"""Whether the chains have mixed, judged on summaries that do not depend on context labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from model.gibbs.chain import Chain
from model.spec import queries
from model.spec.arrays import Doubles

RHAT_LIMIT = 1.05
LEAST_EFFECTIVE_DRAWS = 40


@dataclass(frozen=True)
class Diagnostics:
    """`rhat` and `ess` are by the names that `summaries` gives."""

    converged: bool
    """Every split R-hat is within RHAT_LIMIT, and every effective size is at least LEAST_EFFECTIVE_DRAWS."""
    rhat: dict[str, float]
    ess: dict[str, float]
    sweeps: int
    """Of each chain."""
    chains: int
    searches_agreed: bool
    """The chains found the same contexts by themselves. Otherwise they went on from one chain's."""

    @property
    def shortfall(self) -> float:
        """About how many times as long the chains must be for all but the slowest summary to converge.

        R-hat² - 1 falls as 1 / length.
        """
        by_rhat = (np.array(list(self.rhat.values())) ** 2 - 1) / (RHAT_LIMIT**2 - 1)
        by_ess = LEAST_EFFECTIVE_DRAWS / np.array(list(self.ess.values()))
        return float(np.sort(np.maximum(by_rhat, by_ess))[-2:][0])


def summaries(chain: Chain) -> dict[str, float]:
    """`mean[k]`, `customer_sd[k]` and `rho[k]` for entry k of θ, then those of the partition.

    `share[k]` is the share of journeys in the k-th largest context, `context_sd[0]` how far apart their
    preferences are, and `query_fit[0]` how well their own contexts explain the queries.
    """
    shape, state = chain.shape, chain.state
    used = shape.size if shape.clicks else shape.personal
    found = {"mean": (state.weights @ state.theta)[:used]}
    if shape.customers:
        found["customer_sd"] = np.linalg.norm(state.root, axis=1)
    if shape.clicks and shape.purchases:
        found["rho"] = state.rho
    if len(state.weights) > 1:
        gaps = state.theta[:, : shape.personal] - found["mean"][: shape.personal]
        found["share"] = np.sort(state.weights)[::-1]
        found["context_sd"] = np.sqrt([state.weights @ np.mean(gaps**2, 1)])
        if shape.query_kinds:
            coefficients = queries.coefficients(shape, state.query, state.query_sd)
            found["query_fit"] = np.array([np.sum(chain.query_sums() * coefficients) / len(state.context)])
    return {
        f"{name}[{k}]": value for name, values in found.items() for k, value in enumerate(values.tolist())
    }


def _variances(chains: Doubles) -> tuple[Doubles, Doubles]:
    """Within chains, and overall. Their ratio is finite even if a chain never moved."""
    within = chains.var(1, ddof=1).mean(0) + 1e-12
    return within, chains.var(1).mean(0) + chains.mean(1).var(0, ddof=1) + 1e-6


def split_rhat(*traces: Doubles) -> Doubles:
    """Of each column of [draw, summary] traces of equal length."""
    within, overall = _variances(_split(traces))
    return np.sqrt(overall / within)


def _split(traces: tuple[Doubles, ...]) -> Doubles:
    """[half of a trace, draw, summary], as normal scores of the ranks (Vehtari et al., 2021)."""
    length = len(traces[0]) // 2
    pooled = np.concatenate([trace[-2 * length :] for trace in traces])
    scores = ndtri((rankdata(pooled, axis=0) - 0.375) / (len(pooled) + 0.25))
    return scores.reshape(2 * len(traces), length, -1)


def effective_size(*traces: Doubles) -> Doubles:
    """Geyer's initial monotone sequence estimate, which also counts disagreement between halves."""
    chains = _split(traces)
    count, length, _ = chains.shape
    within, overall = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(1, keepdims=True), 2 * length, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, :length].mean(0) / (length - 1)
    correlation = 1 - (within - covariance) / overall
    pairs = correlation[: length - 1 : 2] + correlation[1::2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0)).sum(0) - 1
    return count * length / np.maximum(time, 1.0)


def diagnose(histories: list[list[dict[str, float]]], sweeps: int, searches_agreed: bool) -> Diagnostics:
    """From each chain's summaries, sweep by sweep."""
    names, traces = (
        list(histories[0][0]),
        [np.array([list(each.values()) for each in rows]) for rows in histories],
    )
    rhat, ess = split_rhat(*traces), effective_size(*traces)
    return Diagnostics(
        converged=bool(np.all(rhat <= RHAT_LIMIT) and np.all(ess >= LEAST_EFFECTIVE_DRAWS)),
        rhat=dict(zip(names, rhat.tolist(), strict=True)),
        ess=dict(zip(names, ess.tolist(), strict=True)),
        sweeps=sweeps,
        chains=len(histories),
        searches_agreed=searches_agreed,
    )
