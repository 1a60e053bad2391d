"""Choosing the number of contexts, by merging those of a chain that began with too many.

Left to itself, a chain empties a copy of a context only by a random walk, in about as many sweeps as there
are journeys. It also keeps clusters of queries whose journeys behave alike, and any cut that patches a flaw
in the model. None of these is a context that a user could act on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from model.gibbs.chain import Chain
from model.gibbs.labels import behaviour_places, query_places
from model.gibbs.sweep import sweep
from model.spec import queries
from model.spec.arrays import Doubles

_LEAST_SEPARATION = 2.0
"""The squared distance, in sds of what one journey shows before its outcome, that tells contexts apart."""
_LEAST_DIFFERENCE = 0.06
"""The same for behaviour alone, below which a difference is not worth a context however certain it is."""
_LEAST_JOURNEYS, _LEAST_SHARES = 75, (0.01, 0.05)
"""A context needs so many journeys, within these shares. A few dozen odd ones can always be found."""
_SIGMA_MARGIN = 6.0  # contexts that cut customers by their tastes leave Σ only a part of the variance


@dataclass(frozen=True, eq=False)
class _Cluster:
    """Some of the chain's contexts, with one θ between them."""

    weight: float
    theta: Doubles
    query: Doubles
    log_query: Doubles  # [journey]: of the weight times the query's density, summed over the members
    log_behaviour: Doubles  # [journey]

    @property
    def log(self) -> Doubles:
        return self.log_query + self.log_behaviour


def _log_behaviour(chain: Chain, theta: Doubles) -> Doubles:
    alone = replace(chain.state, theta=theta[None], context=np.zeros_like(chain.state.context))
    return chain.likelihood.evaluate(alone).log


def _clusters(chain: Chain, sweeps: int) -> list[_Cluster]:
    """Run the chain, and average each context over the last third of the run."""
    recent = []
    for left in range(sweeps, 0, -1):
        sweep(chain)
        if left <= -(-sweeps // 3):
            recent.append((chain.state.theta.copy(), chain.state.query.copy(), chain.state.rho))
    state = chain.state
    theta, query, rho = (np.array(each) for each in zip(*recent, strict=True))
    theta[..., : chain.shape.attributes] *= (rho / state.rho)[:, None]
    theta, query, weights = theta.mean(0), query.mean(0), state.counts / len(state.context)
    log = queries.coefficients(chain.shape, query, state.query_sd) @ chain.likelihood.statistics.T
    return [
        _Cluster(weights[c], theta[c], query[c], log[c] + np.log(weights[c]), _log_behaviour(chain, theta[c]))
        for c in np.flatnonzero(weights).tolist()
    ]


def _joined(chain: Chain, a: _Cluster, b: _Cluster) -> _Cluster:
    share = b.weight / (a.weight + b.weight)
    theta, query = a.theta + share * (b.theta - a.theta), a.query + share * (b.query - a.query)
    log_query = np.logaddexp(a.log_query, b.log_query)
    return _Cluster(a.weight + b.weight, theta, query, log_query, _log_behaviour(chain, theta))


def _beside_customers(chain: Chain) -> Doubles:
    """What a journey tells of its context's θ, given that its customer's μ may explain the same behaviour.

    Where customers have few journeys, a cut by their own tastes would otherwise look like two contexts.
    """
    information, personal = chain.curvature.of_a_journey, slice(chain.shape.personal)
    if not chain.shape.customers:
        return information
    journeys = chain.likelihood.journeys / chain.likelihood.customers
    precision = chain.state.sigma_inverse / _SIGMA_MARGIN + journeys * information[personal, personal]
    return information - information[:, personal] @ np.linalg.solve(precision, information[personal])


def _neighbours(chain: Chain, clusters: list[_Cluster]) -> Iterator[tuple[_Cluster, _Cluster, bool]]:
    """Each cluster with its nearest, by what shows before the outcome and by behaviour, cheapest pair first.

    The flag says that the two must be merged, whatever the likelihood.
    """
    shape, information = chain.shape, chain.curvature.of_a_journey
    weights, theta, query = (
        np.array([getattr(each, name) for each in clusters]) for name in ("weight", "theta", "query")
    )
    visible = theta.copy()
    visible[:, [shape.purchase, *range(shape.carry_over, shape.clicked_before)]] = 0.0
    early = np.hstack(
        [
            behaviour_places(visible, _beside_customers(chain)),
            query_places(shape, query, chain.state.query_sd),
        ]
    )
    itself = np.diag(np.full(len(clusters), np.inf))
    separation, difference = (
        cdist(places, places, "sqeuclidean") + itself
        for places in (early, behaviour_places(theta, information))
    )
    ward = (separation + difference) / np.add.outer(1 / weights, 1 / weights)
    least_share = np.clip(_LEAST_JOURNEYS / chain.likelihood.journeys, *_LEAST_SHARES)
    pairs = {(min(a, b), max(a, b)) for by in (separation, difference) for a, b in enumerate(by.argmin(1))}
    for pair in sorted(pairs, key=lambda pair: ward[pair]):
        alike = separation[pair] < _LEAST_SEPARATION or difference[pair] < _LEAST_DIFFERENCE
        yield clusters[pair[0]], clusters[pair[1]], alike or weights[list(pair)].min() < least_share


def _by_luck(chain: Chain, one: float, other: float) -> float:
    """The log likelihood that two θs, for these shares of journeys, may gain over one without a difference.

    It is the number of entries that the data, not the prior, decide (Akaike's penalty), and a margin.
    """
    journeys, spread = chain.likelihood.journeys, chain.state.spread
    precision = 2 * journeys / (1 / one + 1 / other) * chain.curvature.of_a_journey
    values = np.linalg.eigvalsh(precision * np.outer(spread, spread))
    return float(np.sum(values / (1 + values)) + np.log(journeys))


def _merged(chain: Chain, clusters: list[_Cluster]) -> list[_Cluster]:
    """A pair is also merged if one θ for both loses no more log likelihood than luck could have gained."""
    distinct: set[tuple[_Cluster, _Cluster]] = set()
    while len(clusters) > 1:
        whole = logsumexp([each.log for each in clusters], axis=0)
        for a, b, alike in _neighbours(chain, clusters):
            if alike or (a, b) not in distinct:
                both = _joined(chain, a, b)
                rest = np.maximum(1 - np.exp(a.log - whole) - np.exp(b.log - whole), 1e-12)
                loss = -np.logaddexp(np.log(rest), both.log - whole).sum()
                if alike or loss < _by_luck(chain, a.weight, b.weight):
                    clusters = [each for each in clusters if each not in (a, b)] + [both]
                    break
                distinct.add((a, b))
        else:
            break
    return clusters


def _needed(chain: Chain, clusters: list[_Cluster]) -> list[_Cluster]:
    """Without those whose journeys the others explain about as well, such as a blend of two contexts."""
    while len(clusters) > 1:
        log, weights = np.array([each.log for each in clusters]), np.array([each.weight for each in clusters])
        shares, rest = weights / weights.sum(), np.maximum(1 - softmax(log, axis=0), 1e-12)
        losses = -np.log(rest / (1 - shares[:, None])).sum(1)
        gains = losses - [_by_luck(chain, share, 1 - share) for share in shares]
        if gains.min() > chain.shape.query_starts[-1]:
            break
        clusters = [each for each in clusters if each is not clusters[gains.argmin()]]
    return clusters


def merge(chain: Chain, sweeps: int) -> None:
    """Run so many sweeps, and leave the chain with its distinct contexts alone."""
    clusters = _needed(chain, _merged(chain, _clusters(chain, sweeps)))
    clusters.sort(key=lambda each: -each.weight)
    state = chain.state
    if len(clusters) == len(state.weights):
        return
    log = np.array([each.log for each in clusters])
    state.context, state.order = np.argmax(log + chain.random.gumbel(size=log.shape), 0), np.arange(len(log))
    state.weights, state.theta, state.query = (
        np.array([getattr(each, name) for each in clusters]) for name in ("weight", "theta", "query")
    )
    state.weights /= state.weights.sum()
    chain.restart()
