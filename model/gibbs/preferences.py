"""The conditionals that need a pass over the journeys. Each takes one step of generalised HMC."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri

from model.gibbs.chain import Chain
from model.gibbs.generalised_hmc import LogDensity, cholesky_factors, packed
from model.gibbs.likelihood import Fit, Part
from model.gibbs.state import State
from model.spec.arrays import Doubles

_LEAST_PIVOT = 0.15  # the share of its curvature that a shear leaves, however much it seems to take


def update_theta(chain: Chain) -> None:
    """Each context's preferences."""
    state = chain.state
    precision = state.spread**-2

    def log_density(at: State, fit: Fit) -> LogDensity:
        log, gradient = fit.total(state.context, *state.theta.shape)
        gap = at.theta - state.centre
        return log - 0.5 * gap**2 @ precision, gradient - gap * precision

    information = chain.curvature.resized(chain.curvature.contexts, state.counts)
    cholesky = cholesky_factors(packed(information), np.diag(precision))
    accepted, tried, fit = chain.hmc_step(
        "theta", cholesky, state.theta[:, None], lambda x: replace(state, theta=x[:, 0]), log_density
    )
    state.theta[accepted] = tried.theta[accepted]
    chain.fit.take(fit, accepted[state.context])


def update_mu(chain: Chain) -> None:
    """Each customer's own preferences."""
    state, likelihood = chain.state, chain.likelihood
    precision = state.sigma_inverse

    def log_density(at: State, fit: Fit) -> LogDensity:
        log, gradient = fit.total(likelihood.customer, *state.mu.shape)
        prior_gradient = at.mu @ precision
        return log - 0.5 * np.einsum("ik,ik->i", prior_gradient, at.mu), gradient - prior_gradient

    information = chain.curvature.customers
    cholesky = np.empty_like(information)
    list(
        likelihood.each_block(lambda block: cholesky_factors(information[block], precision, cholesky[block]))
    )
    accepted, tried, fit = chain.hmc_step(
        "mu", cholesky, state.mu[:, None], lambda x: replace(state, mu=x[:, 0]), log_density
    )
    np.copyto(state.mu, tried.mu, where=accepted[:, None])
    chain.fit.take(fit, accepted[likelihood.customer])


def update_population(chain: Chain) -> None:
    """The centre, spread and scale together, carrying every θ and μ with them.

    What stays fixed is (θ - centre) / spread and μ / scale. Given θ and μ themselves, a preference that
    each context or customer says little about could hardly move. Purchases say so little that their
    intercept / scale must also follow its posterior mean. That is a shear, so it has no Jacobian.
    """
    state, size, shear = chain.state, chain.shape.size, chain.curvature.shear
    offsets, units = (state.theta - state.centre) / state.spread, state.mu / state.scale
    precision = np.diag(np.concatenate([state.centre_sd, state.spread_sd, state.scale_sd]) ** -2)
    precision[2 * size :, 2 * size :] = chain.priors.scale_precision(state)
    unit_precision = state.unit_precision[-1]
    unit_slope, unit_curvature = shear @ units @ unit_precision, shear @ shear * unit_precision[-1]

    def position(at: State) -> Doubles:
        return np.concatenate([at.centre, at.spread, at.scale])

    def place(x: Doubles) -> State:
        centre, spread, scale = np.split(x[0, 0], [size, 2 * size])
        theta, mu = centre + spread * offsets, scale * units
        mu[:, -1] += scale[-1] * (scale[-1] - state.scale[-1]) * shear
        return replace(state, centre=centre, spread=spread, scale=scale, theta=theta, mu=mu)

    def log_density(at: State, fit: Fit) -> LogDensity:
        log, by_context = fit.total(state.context, *state.theta.shape)
        _, by_customer = fit.total(chain.likelihood.customer, *state.mu.shape)
        x, moved = position(at), at.scale[-1] - state.scale[-1]
        by_scale = np.einsum("ik,ik->k", by_customer, units)
        by_scale[-1] += (at.scale[-1] + moved) * shear @ by_customer[:, -1]
        by_scale[-1] -= unit_slope + unit_curvature * moved
        gradient = np.concatenate([by_context.sum(0), (by_context * offsets).sum(0), by_scale])
        prior = 0.5 * x @ precision @ x + moved * (unit_slope + unit_curvature * moved / 2)
        return log.sum(keepdims=True) - prior, gradient - precision @ x

    cholesky = cholesky_factors(packed(chain.curvature.of_population(state.counts, offsets)), precision)
    pivot, relief = cholesky[0, -1] ** 2, 2 * chain.curvature.sheared[0] - unit_curvature
    cholesky[0, -1] = np.sqrt(max(pivot - relief, _LEAST_PIVOT * pivot))
    accepted, tried, fit = chain.hmc_step(
        "population", cholesky, position(state)[None, None], place, log_density
    )
    if accepted[0]:
        chain.state, chain.fit = tried, fit


def update_factors(chain: Chain) -> None:
    """All of Σ's root L, carrying every μ = L ε with it. Given μ itself, correlations could hardly move."""
    state, personal = chain.state, chain.shape.personal
    root = state.root
    noise = chain.random.standard_normal((len(state.mu), root.shape[1]))
    epsilon = noise + (state.mu - noise @ root.T) @ np.linalg.solve(state.sigma, root)  # drawn given μ
    scale = state.scale / np.sqrt(root.shape[1])

    def place(x: Doubles) -> State:
        return replace(state, factors=x[0].T.copy(), mu=epsilon @ (x[0] * scale))

    def log_density(at: State, fit: Fit) -> LogDensity:
        log, gradient = fit.total(chain.likelihood.customer, *state.mu.shape)
        prior = -0.5 * np.sum(at.factors**2)
        return log.sum(keepdims=True) + prior, epsilon.T @ gradient * scale - at.factors.T

    information = chain.curvature.contexts.sum(0)[:personal, :personal] * np.outer(scale, scale)
    cholesky = cholesky_factors(packed(information), np.eye(personal))
    accepted, tried, fit = chain.hmc_step("factors", cholesky, state.factors.T[None], place, log_density)
    if accepted[0]:
        chain.state, chain.fit = tried, fit


def update_rho(chain: Chain) -> None:
    """log ρ, with every β divided by what ρ is multiplied by.

    The clicks and the priors see only ρβ, and the loadings grow to match, so only purchases have a say.
    """
    state, shape = chain.state, chain.shape
    attributes, precision = slice(shape.attributes), chain.priors.log_rho_precision(shape)

    def growth(rho: Doubles) -> Doubles:
        return np.append(rho / state.rho, np.ones(shape.size - shape.attributes))

    def place(x: Doubles) -> State:
        rho = np.exp(x[0, 0])
        by = growth(rho)
        names = ("theta", "centre", "spread", "centre_sd", "spread_sd", "mu", "scale", "scale_sd")
        shrunk = {name: (old := getattr(state, name)) / by[: old.shape[-1]] for name in names}
        return replace(state, rho=rho, loadings=state.loadings * by[: shape.personal], **shrunk)

    def log_density(at: State, fit: Fit) -> LogDensity:
        log, by_context = fit.total(state.context, *state.theta.shape)
        _, by_customer = fit.total(chain.likelihood.customer, *state.mu.shape)
        on_beta = (by_context * at.theta).sum(0)[attributes] + (by_customer * at.mu).sum(0)[attributes]
        x = np.log(at.rho)
        return log.sum(keepdims=True) - 0.5 * x @ precision @ x, -on_beta - precision @ x

    before = chain.likelihood.evaluate(state, Part.PURCHASES)
    cholesky, position = (
        cholesky_factors(packed(chain.curvature.rho), precision),
        np.log(state.rho)[None, None],
    )
    accepted, tried, after = chain.hmc_step(
        "rho", cholesky, position, place, log_density, before, Part.PURCHASES
    )
    if accepted[0]:
        chain.state = tried
        chain.fit.swap(before, after, growth(tried.rho))


def update_loadings(chain: Chain) -> None:
    """Each filter's probit on the journeys' preferences."""
    state, likelihood, attributes = chain.state, chain.likelihood, chain.shape.attributes
    design = state.theta[state.context, : attributes + 1] + state.mu[likelihood.customer]
    design[:, attributes] = 1.0
    signs = np.where(likelihood.filters_used, 1.0, -1.0)
    precision = chain.priors.loading_sd(state.rho) ** -2
    proposal = state.loadings

    def log_density(loadings: Doubles) -> LogDensity:
        nonlocal proposal
        proposal = loadings
        margins = signs * (design @ loadings.T)
        log = log_ndtr(margins)
        ratios = signs * np.exp(-0.5 * margins**2 - log) / np.sqrt(2 * np.pi)
        return log.sum(0) - 0.5 * loadings**2 @ precision, ratios.T @ design - loadings * precision

    rate = (likelihood.filters_used.sum(0) + 1) / (likelihood.journeys + 2)
    fisher = np.exp(-(ndtri(rate) ** 2)) / (2 * np.pi * rate * (1 - rate))
    cholesky = cholesky_factors(packed(fisher[:, None, None] * (design.T @ design)), np.diag(precision))
    hmc = chain.hmc_state("loadings", state.loadings[:, None])
    accepted = hmc.step(
        chain.random, cholesky, state.loadings, log_density(state.loadings), log_density, chain.gain
    )
    before = likelihood.evaluate(state, Part.FILTERS)
    state.loadings[accepted] = proposal[accepted]
    chain.fit.swap(before, likelihood.evaluate(state, Part.FILTERS), np.ones(chain.shape.size))
