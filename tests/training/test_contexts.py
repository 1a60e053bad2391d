"""Contexts from raw simulated events, through the whole fit and the scorer."""

import numpy as np
import pytest

from tests.gibbs.worlds import adjusted_rand_index
from tests.simulator.running import FLIGHTS, run
from tests.training.resorts import CUT, RESORTS, Resorts, likeliest
from worker.core.scoring.scorer import Scorer
from worker.core.training.fit import FitOptions, fit
from worker.jobs.refit.gate import compare
from worker.tools.simulator import Market

pytestmark = pytest.mark.statistical


@pytest.mark.parametrize(
    "site",
    [
        Resorts(500, 1),
        Resorts(500, 2, repeated=True, clicked_only=True),
        Resorts(2500, 3, repeated=True),
        Resorts(10_000, 4, clicked_only=True),
        Resorts(500, 5, contexts=1, clicked_only=True),
        Resorts(2500, 6, contexts=1, repeated=True),
    ],
    ids=lambda site: f"{site.customers} customers, {site.contexts} contexts, seed {site.seed}",
)
def test_the_planted_contexts_are_found(site):
    histories, truth = site.simulate()
    model = fit(histories, RESORTS, FitOptions(), now=CUT)
    traces = [trace for own in Scorer(RESORTS, model).trace_all(histories) for trace in own]
    assert np.mean([not each.journey.purchase and each.journey.expires_at > CUT for each in traces]) > 0.5
    print(f"R-hat {max(model.diagnostics['rhat'].values()):.3f} after {model.diagnostics['sweeps']} sweeps")
    assert len(model.contexts) == site.contexts
    if site.contexts > 1:
        planted = np.array([truth[each.journey.steps[0].event.key] for each in traces])
        found = np.array([each.scores[-1].posterior.contexts.argmax() for each in traces])
        best = np.array([likeliest(each.journey) for each in traces])
        index, ideal = (adjusted_rand_index(planted, each) for each in (found, best))
        print(f"adjusted Rand index {index:.3f}, and {ideal:.3f} with the true parameters")
        # Even the true parameters can fall short of 0.9. The fit must then match them, by McNemar's test.
        meant = np.array([np.bincount(planted[found == k]).argmax() for k in range(site.contexts)])
        extra_errors = 1 * (meant[found] != planted) - (best != planted)
        assert index > 0.9 or extra_errors.sum() < 2 * np.linalg.norm(extra_errors)
    assert model.converged


def test_contexts_improve_the_forecast_of_the_offer_bought():
    histories, later = (list(run(Market(600, seed, separated=True, actions=False))[0]) for seed in (1, 2))
    full, pooled = (
        fit(histories, FLIGHTS, FitOptions(variant=variant, effort=0.3)) for variant in ("full", "no-context")
    )
    scorers = Scorer(FLIGHTS, full), Scorer(FLIGHTS, pooled)
    *_, bought = found = compare(*scorers, later, full.remaining, full.data_end, -1, lambda _: None)
    print(len(full.contexts), "contexts", *found, sep="\n")
    assert bought.measure == "offers bought"
    assert bought.candidate < bought.active - 2 * bought.error
