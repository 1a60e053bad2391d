"""The warm-up: each chain looks for the contexts by itself, from a start of its own."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from model.gibbs import labels, start
from model.gibbs.chain import Chain
from model.gibbs.likelihood import Likelihood, Mapper
from model.gibbs.merging import merge
from model.gibbs.priors import Priors
from model.gibbs.redundancy import redundant_variables
from model.spec.arrays import Doubles
from model.spec.draws import Draws

_SAME_CONTEXT = 1.0  # a squared distance between two searches' contexts
_JOURNEYS = 8_000
"""Enough to find a context that is worth having. Among more, every flaw in the model would pass for one."""


def search(
    likelihood: Likelihood,
    queries: Doubles,
    previous: Draws | None,
    seed: int,
    sweeps: int,
    each_chain: Mapper = map,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[list[Chain], bool]:
    """Two chains after about so many sweeps, and whether they found the same contexts.

    They search among the leading customers, so these must be a fair sample. If they disagree, both go on
    from one's contexts, since those that overlap can be cut in many ways between which no chain moves in a
    refit's time. That is the smaller set, as a context that only one finds is seldom real. But a chain that
    began at `previous` can gain no context, so it leads unless the other found more.
    """
    streams, sample = np.random.default_rng(seed).spawn(3), likelihood.leading(_JOURNEYS)
    shape, queries = sample.shape, queries[: sample.journeys]

    def begin(previous: Draws | None, random: np.random.Generator) -> Chain:
        chain = start.begin(sample, Priors(), random, previous, settling=sweeps // 12)
        merge(chain, sweeps // 2)
        return chain

    if shape.contexts:
        shape = sample.shape = replace(shape, redundant=redundant_variables(shape, queries))
    cold = begin(None, streams[0])
    progress(0.25)
    if shape.contexts:
        sample.shape = replace(shape, redundant=redundant_variables(shape, queries, cold.state.context))
    if sample.shape == shape:
        chains = [begin(previous, streams[1]), cold]
    else:
        chains = list(each_chain(lambda job: begin(*job), [(previous, streams[1]), (None, streams[2])]))
    for done in 0.5, 0.7:
        progress(done)
        list(each_chain(lambda chain: merge(chain, sweeps // 4), chains))
    leader, follower = sorted(chains, key=lambda chain: len(chain.state.weights), reverse=bool(previous))
    if not (agreed := _agree(leader, follower)):
        _adopt(follower, leader)
    progress(0.9)
    likelihood.shape = sample.shape
    return list(each_chain(lambda chain: start.extend(chain, likelihood, sweeps // 8), chains)), agreed


def _theta_for(chain: Chain, other: Chain) -> Doubles:
    """The other chain's θ, with the same ρβ under this one's ρ."""
    theta = other.state.theta.copy()
    theta[:, : chain.shape.attributes] *= other.state.rho / chain.state.rho
    return theta


def _agree(one: Chain, other: Chain) -> bool:
    if len(one.state.weights) != len(other.state.weights):
        return False
    own, others = (
        labels.places(one.shape, theta, query, one.state.query_sd, one.curvature.of_a_journey)
        for theta, query in ((one.state.theta, one.state.query), (_theta_for(one, other), other.state.query))
    )
    distances = cdist(own, others, "sqeuclidean")
    noise = 4 * (one.shape.size + one.shape.query_starts[-1]) / np.maximum(one.state.counts, 1)
    return bool(np.all(distances[linear_sum_assignment(distances)] < _SAME_CONTEXT + noise))


def _adopt(chain: Chain, leader: Chain) -> None:
    """Take the leader's contexts. Everything about customers, and every prior, stays the chain's own."""
    names = "context", "weights", "order", "query", "query_sd"
    taken = {name: deepcopy(getattr(leader.state, name)) for name in names}
    chain.state = replace(chain.state, theta=_theta_for(chain, leader), **taken)
    chain.restart()
