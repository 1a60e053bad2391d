"""The posterior against the truth behind exact data, and against the paper's own sampler."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from benchmarks.appendix_b import AppendixB
from model.gibbs.diagnostics import effective_size, summaries
from model.gibbs.fit import sample
from model.gibbs.likelihood import Likelihood
from model.gibbs.search import search
from model.gibbs.start import begin
from model.gibbs.sweep import sweep
from tests.gibbs import joint
from tests.gibbs.asked import log_likelihood
from tests.gibbs.test_fit import SHAPE
from tests.gibbs.worlds import Site, plain_world

pytestmark = pytest.mark.statistical


def errors(draws, truth):
    """In posterior sds."""
    return np.ravel((draws.mean(0) - truth) / draws.std(0))


def test_planted_contexts_sigma_and_rho_are_recovered():
    truth, data = plain_world(1, SHAPE, customers=800, journeys=5, contexts=4)
    draws, diagnostics = sample(data, seed=0, threads=2)
    assert diagnostics.converged

    found = linear_sum_assignment(np.linalg.norm(truth.query[:, None] - draws.query.mean(0)[:4], axis=2))[1]
    assert draws.weights.mean(0)[found] == pytest.approx(truth.weights, abs=0.04)
    log = log_likelihood(SHAPE, data.queries, draws.query.mean(0)[found], draws.query_sd.mean(0))
    ideal = log_likelihood(SHAPE, data.queries, truth.query, truth.query_sd)
    assert np.mean(log.argmax(1) == truth.context) > np.mean(ideal.argmax(1) == truth.context) - 0.01

    for name, drawn in (
        ("theta", draws.theta[:, found]),
        ("sigma", draws.sigma),
        ("rho", draws.rho),
        ("loadings", draws.loadings),
    ):
        missed = errors(drawn, getattr(truth, name))
        print(f"{name}: largest error {np.abs(missed).max():.1f} sd, posterior sd {drawn.std(0).mean():.3f}")
        assert np.abs(missed).max() < 3.5, name
        assert drawn.std(0).mean() < 0.1, name


def coverage_on_a_site(seed, journeys):
    truth, data = plain_world(seed, replace(SHAPE, attributes=5), 3000 // journeys, journeys)
    (chain, _), _ = search(Likelihood(data), data.queries, None, seed=0, sweeps=100)
    kept = []
    for done in range(700):
        sweep(chain)
        if done >= 200:
            kept.append(chain.state.mu.astype(np.float32))
    assert np.mean((np.mean(kept, 0) - truth.mu) ** 2) < 0.85 * np.mean(truth.mu**2)
    low, high = np.quantile(kept, [0.05, 0.95], axis=0)
    return np.mean((low < truth.mu) & (truth.mu < high))


@pytest.mark.parametrize("journeys", [1, 6])
def test_ninety_percent_intervals_cover_customers(journeys):
    """One site's customers all share its errors in Σ and ρ, so coverage is judged over several."""
    coverages = [coverage_on_a_site(seed, journeys) for seed in range(4)]
    print(f"coverage with {journeys} journeys each: {np.round(coverages, 3)}")
    assert 0.85 < np.mean(coverages) < 0.95


def test_a_site_without_differences_is_fitted_without_them():
    shape = replace(SHAPE, attributes=8, filters=0)
    _, data = plain_world(0, replace(shape, customers=False, contexts=False), customers=600, journeys=1)
    draws, _ = sample(replace(data, shape=shape), seed=0, threads=1, effort=0.5)
    beta = draws.theta[..., :8]
    gaps = beta - np.einsum("dc,dck->dk", draws.weights, beta)[:, None]
    assert np.sqrt(np.einsum("dc,dck->k", draws.weights, gaps**2) / len(beta)).mean() < 0.07
    assert np.sqrt(np.diagonal(draws.sigma.mean(0)))[:8].mean() < 0.12


def test_the_posterior_is_that_of_appendix_b():
    shape = replace(joint.SHAPE, filters=0, page_types=1, has_carry_over=False)
    _, data = plain_world(
        0, shape, customers=12, journeys=3, contexts=2, site=Site((), (2, 3), (1, 3), 4, open_share=0)
    )
    ours, theirs = (
        begin(Likelihood(data), joint.PRIORS, np.random.default_rng(seed), None, 36) for seed in (1, 2)
    )

    def trace(chain, advance, sweeps):
        rows = []
        for _ in range(sweeps):
            advance()
            state = chain.state
            own = state.theta[state.context[0], : shape.personal] + state.mu[0]
            others = [state.sigma[0, 1], state.weights @ state.weights, state.strength, state.discount]
            rows.append([*summaries(chain).values(), *own, *others])
        return np.array(rows[sweeps // 20 :])

    traces = trace(ours, lambda: sweep(ours), 5000), trace(theirs, AppendixB(data, theirs).sweep, 80_000)
    centre = np.concatenate(traces).mean(0)
    for name, values in (("means", traces), ("spreads", [np.abs(each - centre) for each in traces])):
        error = np.sqrt(sum(each.var(0) / effective_size(each) for each in values))
        gap = np.abs(values[0].mean(0) - values[1].mean(0))
        print(f"{name}: largest gap {np.max(gap / traces[0].std(0)):.3f} sd, z {np.max(gap / error):.1f}")
        assert np.all(gap < 4 * error)
        assert np.all(error < 0.1 * traces[0].std(0))
