"""The number of contexts, and who is in which, against planted ones."""

from dataclasses import replace

import numpy as np
import pytest

from model.gibbs.fit import sample
from model.gibbs.likelihood import Likelihood
from model.gibbs.redundancy import redundant_variables
from model.gibbs.search import search
from model.gibbs.sweep import sweep
from tests.gibbs.test_fit import SHAPE
from tests.gibbs.worlds import adjusted_rand_index, plain_world, separated_world

slow = pytest.mark.statistical


def likeliest(chain, sweeps=20):
    votes = np.zeros((len(chain.state.context), len(chain.state.weights)))
    for _ in range(sweeps):
        sweep(chain)
        votes[np.arange(len(votes)), chain.state.context] += 1
    return votes.argmax(1)


@pytest.mark.parametrize(
    ("customers", "world"),
    [
        (500, {}),
        (500, {"copies": 4, "copy_error": 0.08}),
        pytest.param(500, {"copies": 3}, marks=slow),
        pytest.param(2500, {}, marks=slow),
        pytest.param(2500, {"copies": 4, "copy_error": 0.08}, marks=slow),
        pytest.param(10_000, {}, marks=slow),
    ],
)
def test_each_chain_finds_the_three_contexts(customers, world):
    truth, data = separated_world(0, customers, **world)
    chains, agreed = search(Likelihood(data), data.queries, None, seed=0, sweeps=100)
    assert agreed
    assert chains[0].shape.redundant == tuple(range(3, 2 + world.get("copies", 0)))
    for chain in chains:
        assert len(chain.state.weights) == 3
        assert adjusted_rand_index(truth.context, likeliest(chain)) > 0.9


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 8))])
def test_customers_of_one_journey_are_not_cut_into_contexts_by_their_own_tastes(seed):
    _, data = plain_world(seed, replace(SHAPE, attributes=5), customers=3000, journeys=1)
    chains, _ = search(Likelihood(data), data.queries, None, seed=0, sweeps=100)
    assert len(chains[0].state.weights) == 3


def test_contexts_found_among_the_leading_customers_hold_for_the_rest(monkeypatch):
    monkeypatch.setattr("model.gibbs.search._JOURNEYS", 500)
    truth, data = separated_world(0, 900)
    likelihood = Likelihood(data)
    searched = likelihood.leading(500).journeys
    assert searched < 0.6 * likelihood.journeys
    for chain in search(likelihood, data.queries, None, seed=0, sweeps=50)[0]:
        assert adjusted_rand_index(truth.context[searched:], likeliest(chain)[searched:]) > 0.9


@pytest.mark.parametrize("copies", [0, 4])
@pytest.mark.parametrize("customers", [300, pytest.param(5000, marks=slow)])
def test_one_context_gives_one(customers, copies):
    _, data = separated_world(1, customers, contexts=1, copies=copies, copy_error=0.08)
    assert sample(data, seed=0, threads=1, effort=0.1)[0].context_ids.tolist() == [1]


def test_a_warm_refit_finds_contexts_that_the_last_model_lacked():
    before, _ = sample(separated_world(2, 200, contexts=1)[1], seed=0, threads=1, effort=0.05)
    after, diagnostics = sample(separated_world(2, 300)[1], seed=0, threads=1, effort=0.1, start=before)
    assert (len(before.context_ids), len(after.context_ids)) == (1, 3)
    assert {"share[0]", "share[2]", "context_sd[0]", "query_fit[0]"} < diagnostics.rhat.keys()


@slow
def test_two_chains_converge_on_separated_contexts():
    _, diagnostics = sample(separated_world(3, 1000)[1], seed=0, threads=1)
    assert diagnostics.converged and diagnostics.searches_agreed and diagnostics.chains == 2
    assert max(diagnostics.rhat.values()) <= 1.05


def test_fields_that_only_follow_the_same_contexts_are_not_redundant():
    truth, data = separated_world(0, 300, copies=2)
    assert redundant_variables(data.shape, data.queries) == (3,)
    assert redundant_variables(data.shape, data.queries, truth.context) == (3,)
    assert redundant_variables(replace(data.shape, redundant=(2,)), data.queries) == (2,)
    data.queries[::2, 2] = np.nan
    assert redundant_variables(data.shape, data.queries) == (2,)
