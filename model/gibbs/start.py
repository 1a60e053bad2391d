"""Where the chain begins: at a pooled estimate with the queries clustered, or at the last model."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from model.gibbs import hierarchy, mixture, preferences
from model.gibbs.chain import Chain
from model.gibbs.curvature import Curvature
from model.gibbs.likelihood import Likelihood, Part
from model.gibbs.priors import Priors
from model.gibbs.state import State
from model.spec import queries
from model.spec.draws import Draws

_JOURNEYS_A_CONTEXT = 150
_MOST_CLUSTERS = 16
_CLUSTERING_SWEEPS = 30
_NEWTON_STEPS = 12
_LEAST_SETTLING = 4
_LEAST_SD = 0.03


def _blank(likelihood: Likelihood, priors: Priors, random: np.random.Generator) -> Chain:
    shape = likelihood.shape
    contexts = priors.contexts if shape.contexts else 1

    def grouped(length: int, for_attributes: float, for_intercepts: float) -> np.ndarray:
        return np.where(np.arange(length) < shape.attributes, for_attributes, for_intercepts)

    spread = grouped(shape.size, priors.preference_spread, priors.intercept_spread)
    scale = grouped(shape.personal, priors.preference_scale, priors.purchase_scale)
    columns = priors.wishart_degrees(shape)
    state = State(
        context=np.zeros(likelihood.journeys, np.int64),
        mu=np.zeros((likelihood.customers, shape.personal)),
        weights=np.full(contexts, 1 / contexts),
        order=np.arange(contexts),
        discount=0.1,
        strength=1.0,
        query=np.ones((contexts, shape.query_starts[-1])),
        query_sd=np.ones(len(shape.query_kinds)),
        theta=np.zeros((contexts, shape.size)),
        centre=np.zeros(shape.size),
        spread=spread,
        scale=scale,
        factors=np.eye(shape.personal, columns) * np.sqrt(columns),
        rho=np.ones(shape.attributes),
        loadings=np.zeros((shape.filters, shape.attributes + 1)),
        centre_sd=grouped(shape.size, priors.preference, priors.intercept),
        spread_sd=spread.copy(),
        scale_sd=scale.copy(),
        signs=np.ones(shape.attributes),
        reach=np.where(likelihood.numeric, priors.number_reach, 1.0),
    )
    return Chain(likelihood, priors, state, Curvature.blank(likelihood, contexts), random)


def _assign_by_query(chain: Chain) -> None:
    state = chain.state
    log = chain.likelihood.statistics @ queries.coefficients(chain.shape, state.query, state.query_sd).T
    state.context = np.argmax(log + np.log(state.weights) + chain.random.gumbel(size=log.shape), axis=1)


def _cluster_queries(chain: Chain) -> None:
    """Too many clusters rather than too few: the chain empties one more easily than it founds one."""
    state = chain.state
    clusters = np.clip(len(state.context) // _JOURNEYS_A_CONTEXT, 3, _MOST_CLUSTERS)
    state.context = chain.random.integers(min(clusters, len(state.weights)), size=len(state.context))
    for _ in range(_CLUSTERING_SWEEPS):
        state.weights = (state.counts + 1e-9) / len(state.context)
        mixture.update_queries(chain)
        _assign_by_query(chain)
    state.order = np.argsort(-state.counts, kind="stable")


def _pool(chain: Chain) -> None:
    """Newton's method for one θ that all contexts share, halving any step that does not help."""
    state, precision = chain.state, chain.state.centre_sd**-2
    for _ in range(_NEWTON_STEPS):
        blocks = chain.likelihood.each_block(
            lambda block: chain.likelihood.derivatives(state, Part.ALL, block).information.sum(0)
        )
        gradient = chain.fit.gradient.sum(0, dtype=np.float64) - precision * state.centre
        step = np.linalg.solve(sum(blocks) + np.diag(precision), gradient)
        if step @ gradient < 1.0:
            return
        height = chain.fit.log.sum() - 0.5 * precision @ state.centre**2
        for length in 0.5 ** np.arange(8):
            centre = state.centre + length * step
            theta = np.tile(centre, (len(state.theta), 1))
            fit = chain.likelihood.evaluate(replace(state, theta=theta))
            if fit.log.sum() - 0.5 * precision @ centre**2 > height:
                state.centre, state.theta, chain.fit = centre, theta, fit
                break


def _settle(chain: Chain, sweeps: int) -> None:
    """Let the journeys and customers find their places before the global parameters listen to them.

    Momentum is drawn afresh each time, or the energy of a poor start would linger in it.
    """
    state = chain.state
    chain.fit, chain.gain = chain.likelihood.evaluate(state), 0.3
    for sweep in range(max(sweeps, _LEAST_SETTLING)):
        if sweep % 12 == 0:
            chain.curvature.measure(chain.likelihood, state, share=1.0)
        if chain.shape.customers:
            preferences.update_mu(chain)
            chain.hmc_states["mu"].momentum = chain.random.standard_normal(
                chain.hmc_states["mu"].momentum.shape
            )
        if chain.shape.contexts:
            mixture.update_memberships(chain)


def _cold(chain: Chain) -> None:
    """Customers' sds and ρ are scattered, so that chains which agree on them have had to move."""
    state, likelihood, random, shape = chain.state, chain.likelihood, chain.random, chain.shape
    state.scale = 2 * state.scale * np.exp(0.4 * random.standard_normal(len(state.scale)))
    state.rho = np.exp(0.2 * random.standard_normal(shape.attributes) * (shape.clicks and shape.purchases))
    _cluster_queries(chain)
    _pool(chain)
    state.theta += state.spread * random.standard_normal(state.theta.shape) / 2
    state.loadings[:, -1] = ndtri((likelihood.filters_used.sum(0) + 1) / (likelihood.journeys + 2))


def _warm(chain: Chain, draws: Draws) -> None:
    """Begin at the last of `draws`. They hold no μ and no memberships, so these are drawn afresh."""
    state, random, shape = chain.state, chain.random, chain.shape
    kept = min(len(draws.context_ids), len(state.weights))
    theta = draws.theta[-1, :kept]
    state.centre = theta.mean(0)
    state.spread = np.maximum(theta.std(0), _LEAST_SD)
    state.theta = state.centre + state.spread * random.standard_normal(state.theta.shape)
    state.theta[:kept] = theta
    state.query[:] = draws.query[-1, np.arange(len(state.query)) % kept]
    state.query_sd = draws.query_sd[-1].copy()
    state.weights[:] = 1e-9
    state.weights[:kept] += draws.weights[-1, :kept]
    state.order = np.argsort(-state.weights, kind="stable")
    state.discount, state.strength = float(draws.discount[-1]), float(draws.strength[-1])
    state.loadings = draws.loadings[-1].copy()
    if shape.clicks and shape.purchases:
        state.rho = draws.rho[-1].copy()
    if shape.customers:
        root = np.linalg.cholesky(draws.sigma[-1] + _LEAST_SD**2 * np.eye(shape.personal))
        state.scale = np.linalg.norm(root, axis=1)
        state.factors = root / state.scale[:, None] @ state.factors
    hierarchy.update_groups(chain)
    _assign_by_query(chain)


def begin(
    likelihood: Likelihood, priors: Priors, random: np.random.Generator, previous: Draws | None, settling: int
) -> Chain:
    """A chain with room for every context that the priors allow, after so many sweeps of settling."""
    chain = _blank(likelihood, priors, random)
    if previous is None:
        _cold(chain)
    else:
        _warm(chain, previous)
    _settle(chain, settling)
    return chain


def extend(chain: Chain, likelihood: Likelihood, settling: int) -> Chain:
    """A chain on all of the customers, from one on the leading few. The others begin as their priors say."""
    state, random = chain.state, chain.random
    if likelihood.customers == len(state.mu):
        return chain
    noise = random.standard_normal((likelihood.customers - len(state.mu), state.root.shape[1]))
    mu = np.vstack([state.mu, noise @ state.root.T * chain.shape.customers])
    state = replace(state, context=np.zeros(likelihood.journeys, np.int64), mu=mu)
    whole = Chain(likelihood, chain.priors, state, Curvature.blank(likelihood, len(state.weights)), random)
    _assign_by_query(whole)
    _settle(whole, settling)
    return whole
