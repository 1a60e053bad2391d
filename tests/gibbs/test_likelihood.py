"""A pass over the journeys against a slow and obvious one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import logsumexp

from model.gibbs.likelihood import Likelihood, Part
from model.spec.dataset import LEAVE, NO_CLICK, NO_PURCHASE, SEARCH
from tests.gibbs.asked import log_likelihood
from tests.gibbs.joint import CUSTOMER, PRIORS, SHAPE, SITE, draw_prior, truth_of
from tests.gibbs.test_probit import dense
from tests.gibbs.worlds import simulate

WIDE = replace(SHAPE, attributes=5, filters=2)


def world(seed, shape=WIDE, **site):
    random = np.random.default_rng(seed)
    state = draw_prior(random, shape, PRIORS)
    state.theta[:, shape.click : shape.search] -= 1.5
    lists = {
        "categories": ((0.3, 0.05),),
        "page_lengths": (1, 70),
        "considered_lengths": (28, 36),
        "most_occasions": 5,
    }
    return state, simulate(random, truth_of(shape, state), replace(SITE, **lists | site))


def slowly(data, state, journey):
    shape = data.shape
    matrix = sparse.csr_array(
        (data.values, data.columns, data.entry_start), (len(data.seen_clicked), shape.attributes)
    )
    b = state.theta[state.context[journey]].copy()
    b[: shape.personal] += state.mu[CUSTOMER[journey]]
    beta, log = b[: shape.attributes], 0.0
    for page in range(*data.page_start[journey : journey + 2]):
        rows, kind = slice(*data.offer_start[data.page_list[page] :][:2]), data.page_type[page]
        clicked = data.seen_clicked[rows].copy()
        for outcome in data.outcomes[slice(*data.occasion_start[page : page + 2])]:
            controls = b[shape.clicked_before] * clicked + b[shape.position] * np.log(
                np.arange(len(clicked)) + 1
            )
            utilities = [
                *(b[shape.click + kind] + matrix[rows] @ (state.rho * beta) + controls),
                b[shape.search + kind],
                0,
            ]
            unlisted = {SEARCH: {-2: 1}, LEAVE: {-1: 1}, NO_CLICK: {-2: data.search_survival[journey], -1: 1}}
            possible = unlisted.get(outcome, {outcome: 1})
            logs = [dense(utilities, k % len(utilities))[0] for k in possible]
            log += logsumexp(logs, b=list(possible.values()))
            if outcome >= 0:
                clicked[outcome] = True
    rows = slice(*data.offer_start[data.considered[journey] :][:2])
    utilities = [
        *(b[shape.purchase] + matrix[rows] @ beta + b[shape.carry_over] * data.seen_clicked[rows]),
        0,
    ]
    if data.bought[journey] == NO_PURCHASE:
        log += np.log(1 - (1 - np.exp(dense(utilities, len(utilities) - 1)[0])) * data.delay_cdf[journey])
    else:
        log += dense(utilities, data.bought[journey])[0]
    filters = stats.norm.cdf(state.loadings @ np.append(beta, 1))
    return log + stats.bernoulli.logpmf(data.filters_used[journey], filters).sum()


def test_each_journey_has_the_likelihood_of_its_occasions():
    outcomes = set()
    for seed in range(3):
        state, data = world(seed)
        expected = [slowly(data, state, journey) for journey in range(len(CUSTOMER))]
        assert Likelihood(data).evaluate(state).log == pytest.approx(expected, abs=2e-4)
        outcomes |= set(data.outcomes)
    assert {SEARCH, LEAVE, NO_CLICK} < outcomes and max(outcomes) > 32


def nudged(likelihood, state):
    """The fit a little above and below, in each entry of θ."""
    for step in 0.01 * np.eye(likelihood.shape.size):
        yield (likelihood.evaluate(replace(state, theta=state.theta + sign * step)) for sign in (1, -1))


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_the_derivative(seed):
    state, data = world(seed)
    likelihood = Likelihood(data)
    slopes = np.column_stack([(above.log - below.log) / 0.02 for above, below in nudged(likelihood, state)])
    assert likelihood.evaluate(state).gradient == pytest.approx(slopes, abs=3e-3)


def test_the_information_is_nearly_the_curvature():
    state, data = world(0, open_share=0.0)
    likelihood = Likelihood(data)
    exact = np.stack(
        [(below.gradient - above.gradient) / 0.02 for above, below in nudged(likelihood, state)], 1
    )
    found = likelihood.derivatives(state, Part.ALL, slice(0, likelihood.customers)).information
    assert np.all(np.linalg.norm(found - exact, axis=(1, 2)) < 0.2 * np.linalg.norm(exact, axis=(1, 2)))


@pytest.mark.parametrize(("dropped", "rest"), [("clicks", ~Part.CLICKS), ("purchases", ~Part.PURCHASES)])
def test_a_shape_can_drop_a_kind_of_event(dropped, rest):
    state, data = world(0)
    without = Likelihood(replace(data, shape=replace(data.shape, **{dropped: False}))).evaluate(state)
    assert np.array_equal(without.log, Likelihood(data).evaluate(state, rest).log)
    assert without.log.sum() > Likelihood(data).evaluate(state).log.sum()


def test_queries_have_their_densities_and_missing_values_have_none():
    query = np.array([[0.2, 0.3, 0.5, -1.0, 2.0], [0.6, 0.3, 0.1, 0.5, 0.25]])
    rows = np.array([[2, 0.3, 1.5], [np.nan, np.nan, 0.0], [np.nan] * 3])
    whole = (
        np.log(query[:, 2])
        + stats.norm.logpdf(0.3, query[:, 3], 0.7)
        + stats.expon.logpdf(1.5, scale=1 / query[:, 4])
    )
    found = log_likelihood(SHAPE, rows, query, np.array([1, 0.7, 1]))
    assert found == pytest.approx(np.array([whole, np.log(query[:, 4]), [0, 0]]))


def test_extreme_utilities_keep_their_likelihood():
    state, data = world(0)
    state.theta *= 6
    expected = [slowly(data, state, journey) for journey in range(len(CUSTOMER))]
    assert min(expected) < -50
    assert Likelihood(data).evaluate(state).log == pytest.approx(expected, rel=1e-5, abs=1e-3)
