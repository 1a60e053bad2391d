"""The filter against MCMC on the same draws, and against the truth. All data is simulated."""

from dataclasses import replace

import numpy as np
import pytest

from tests.online.dense import Filter
from tests.online.errors import errors_against_mcmc
from tests.online.worlds import FLIGHTS, HOTELS, PANEL, follow, make_customer, make_draws
from tests.simulator import running
from worker.core.training.fit import FitOptions, fit
from worker.tools.simulator import Market

slow = pytest.mark.statistical


@pytest.mark.parametrize(
    ("world", "histories", "steps"),
    [
        pytest.param(HOTELS, [1, 2, 3, 4, 6] * 4, 3000, id="hotels", marks=slow),
        pytest.param(PANEL, [1, 4, 8, 16] * 5, 3000, id="panel"),
        pytest.param(FLIGHTS, [1, 2, 3, 4] * 4, 4000, id="flights"),
        pytest.param(FLIGHTS, [1, 2, 3, 4, 5, 6] * 20, 8000, id="many flights", marks=slow),
        pytest.param(replace(FLIGHTS, doubt=0.3), [30] * 24, 6000, id="long flight histories", marks=slow),
        pytest.param(HOTELS, [30] * 30, 4000, id="long hotel histories", marks=slow),
        pytest.param(PANEL, [100] * 30, 4000, id="long panel histories", marks=slow),
    ],
)
def test_it_agrees_with_mcmc(world, histories, steps):
    """The chains' own noise is part of each error: about 0.005 in contexts and 0.03 in means."""
    errors = errors_against_mcmc(world, histories, steps)
    assert_within_bounds(errors)
    assert errors["choice loss"] < (0.025 if world.attributes > 20 else 0.004)
    assert errors["click loss"] < 0.006 or not world.clicks


@slow
def test_it_agrees_with_mcmc_on_the_draws_of_a_small_site():
    """Real draws are not Gaussian: small contexts and rare levels leave long tails."""
    draws = fit(running.run(Market(600, 0, exact=True))[0], running.FLIGHTS, FitOptions()).draws
    sizes = {"contexts": len(draws.context_ids), "draws": len(draws.weights)}
    world = replace(
        FLIGHTS,
        categories=(3, 9, 4, 4, 4, 4),
        filters=draws.shape.filters,
        queries=len(draws.shape.query_kinds),
        **sizes,
    )
    errors = errors_against_mcmc(world, [1, 2, 3, 4, 5, 6] * 8, 6000, draws=draws)
    print(sizes, errors)
    assert_within_bounds(errors)


def assert_within_bounds(errors):
    assert errors["contexts"] < 0.02
    assert max(errors["mean"], errors["own mean"], errors["sd"], errors["own sd"]) < 0.1
    assert abs(errors["purchase bias"]) < 0.005
    assert errors["purchase loss"] < 0.001


class Forgetful(Filter):
    def attend(self, customer, others):
        return super().attend(customer, [other._replace(delay_cdf=0.0) for other in others])


def test_the_comparison_catches_a_filter_that_ignores_pending_purchases():
    errors = errors_against_mcmc(replace(PANEL, purchase=-1.0), [4] * 20, 2000, Forgetful)
    assert errors["purchase bias"] > 0.005


@pytest.mark.parametrize("world", [FLIGHTS, HOTELS, PANEL], ids=["flights", "hotels", "panel"])
@pytest.mark.parametrize("journeys", [2, 25])
def test_intervals_cover_the_truth(world, journeys):
    draws, rng = make_draws(world), np.random.default_rng(2)
    online, covered = Filter(draws), []
    while len(covered) < 1000:
        customer = make_customer(world, draws, rng, journeys)
        belief = follow(online, customer).belief
        covered.extend(np.abs(belief.own_mean - customer.mu) < 1.645 * belief.own_sd)
    assert 0.85 < np.mean(covered) < 0.95
