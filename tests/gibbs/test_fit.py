"""What `sample` promises its callers, on ordinary and on odd data."""

from dataclasses import fields, replace

import numpy as np
import pytest

from model.gibbs.fit import DRAWS, sample
from model.gibbs.likelihood import Likelihood
from model.gibbs.priors import Priors
from model.gibbs.start import begin
from model.spec.draws import Draws
from model.spec.shape import QueryKind, Shape
from tests.gibbs.worlds import Site, paper_world, plain_world

KINDS = (QueryKind.CATEGORY, QueryKind.REAL, QueryKind.POSITIVE, QueryKind.REAL, QueryKind.REAL)
SHAPE = Shape(3, 2, 1, KINDS, (3, 1, 1, 1, 1))
ARRAYS = [field.name for field in fields(Draws) if field.name != "shape"]


def quick(data, **options):
    return sample(data, **{"seed": 0, "threads": 1, "effort": 0.005} | options)


def assert_sound(draws, diagnostics):
    shape, (count, contexts) = draws.shape, draws.weights.shape
    assert all(np.isfinite(getattr(draws, name)).all() for name in ARRAYS)
    assert np.isfinite([*diagnostics.rhat.values(), *diagnostics.ess.values()]).all()
    assert count <= DRAWS and 1 <= contexts == len(set(draws.context_ids)) <= 32
    assert draws.theta.shape == (count, contexts, shape.size)
    assert draws.query.shape == (count, contexts, shape.query_starts[-1])
    assert draws.weights.sum(1) == pytest.approx(1) and draws.weights.min() > 0
    assert np.all(draws.theta.std(0) > 0)
    assert np.all(np.linalg.eigvalsh(draws.sigma) > 0) if shape.customers else not draws.sigma.any()
    assert np.all(draws.rho == 1) != (shape.clicks and shape.purchases and shape.attributes > 0)
    assert shape.contexts or contexts == 1


@pytest.mark.parametrize(
    ("shape", "world"),
    [
        pytest.param(replace(SHAPE, contexts=False), {}, id="no context"),
        pytest.param(replace(SHAPE, clicks=False), {}, id="no clicks"),
        pytest.param(replace(SHAPE, customers=False), {}, id="no cookies"),
        pytest.param(replace(SHAPE, purchases=False), {}, id="no purchases"),
        pytest.param(replace(SHAPE, clicks=False, purchases=False, filters=0), {}, id="only queries"),
        pytest.param(replace(SHAPE, attributes=0), {}, id="no attributes"),
        pytest.param(replace(SHAPE, query_kinds=(), query_widths=()), {}, id="no query"),
        pytest.param(replace(SHAPE, page_types=0), {}, id="no pages"),
        pytest.param(SHAPE, {"journeys": 1}, id="one journey each"),
        pytest.param(SHAPE, {"customers": 1, "journeys": 100}, id="one customer"),
        pytest.param(SHAPE, {"purchase": 30, "site": Site(open_share=0)}, id="everyone buys"),
        pytest.param(SHAPE, {"purchase": -30}, id="nobody buys"),
        pytest.param(SHAPE, {"site": Site(missing_share=1)}, id="every query missing"),
        pytest.param(
            replace(SHAPE, attributes=128), {"site": Site(categories=((0.01,) * 90,))}, id="128 attributes"
        ),
        pytest.param(
            SHAPE, {"customers": 6, "site": Site((), (990, 1000), (1000, 1000), 2)}, id="lists of 1,000"
        ),
    ],
)
def test_odd_sites_fit_cold_and_warm(shape, world):
    _, data = plain_world(0, shape, **{"customers": 25} | world)
    draws, diagnostics = quick(data)
    assert_sound(draws, diagnostics)
    assert_sound(*quick(data, start=draws))


def test_a_real_variable_with_two_values_keeps_a_spread():
    _, data = plain_world(0, SHAPE, 200)
    data.queries[:, 1] = np.sign(data.queries[:, 1])
    draws, diagnostics = quick(data)
    assert_sound(draws, diagnostics)
    assert draws.query_sd[:, 1].min() >= 0.3


def test_a_seed_repeats_exactly_on_any_number_of_threads():
    _, data = plain_world(0, SHAPE, 340)
    assert len(Likelihood(data).blocks) > 1
    (one, diagnostics), (three, again) = quick(data), quick(data, threads=3)
    assert all(np.array_equal(getattr(one, name), getattr(three, name)) for name in ARRAYS)
    assert diagnostics == again
    assert not np.array_equal(one.rho, quick(data, seed=1)[0].rho)


def test_progress_rises_to_one_and_a_short_run_owns_up():
    shares = []
    _, diagnostics = quick(plain_world(0, SHAPE, 100)[1], progress=shares.append)
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] == 1
    assert not diagnostics.converged and (diagnostics.chains, diagnostics.sweeps) == (2, 20)


def test_contexts_are_found_and_keep_their_ids_in_the_next_refit():
    truth, data = plain_world(3, SHAPE, 150)

    def ids_of_planted(draws):
        gaps = np.linalg.norm(truth.query[:, None] - draws.query.mean(0)[:3], axis=2)
        assert gaps.min(1).max() < 0.7
        return draws.context_ids[gaps.argmin(1)].tolist()

    first, _ = quick(data, effort=0.04)
    first = replace(first, context_ids=100 - first.context_ids)
    second, _ = quick(data, effort=0.02, seed=1, start=first)
    assert len(set(ids_of_planted(first))) == 3
    assert ids_of_planted(second) == ids_of_planted(first)
    assert ids_of_planted(quick(data, effort=0.04, seed=2, start=first, cold=True)[0]) == ids_of_planted(
        first
    )


def test_a_warm_start_from_the_truth_explains_the_data_as_the_truth_does():
    truth, data = paper_world(0, 150)
    values = (
        truth.weights,
        truth.theta,
        truth.query,
        truth.query_sd,
        truth.sigma,
        truth.rho,
        truth.loadings,
        0.1,
        2.0,
    )
    draws = Draws(data.shape, np.arange(15), *(np.array([each]) for each in values))
    chain = begin(Likelihood(data), Priors(), np.random.default_rng(0), draws, settling=36)
    true = chain.likelihood.evaluate(replace(chain.state, mu=truth.mu, context=truth.context))
    assert chain.fit.log.sum() == pytest.approx(true.log.sum(), rel=0.05)
