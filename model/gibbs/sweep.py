"""The order of the updates, and the tuning between sweeps."""

from collections.abc import Callable

from model.gibbs import hierarchy, mixture, preferences
from model.gibbs.chain import Chain
from model.spec.shape import Shape

Update = Callable[[Chain], None]

_PERIODS: dict[Update, int] = {preferences.update_factors: 2, preferences.update_loadings: 4}
"""In sweeps, for updates that cost much and that little waits for."""


def updates(shape: Shape) -> list[Update]:
    wanted: dict[Update, bool] = {
        mixture.update_memberships: shape.contexts,
        mixture.update_weights: shape.contexts,
        mixture.update_queries: True,
        preferences.update_theta: True,
        hierarchy.update_base: True,
        preferences.update_mu: shape.customers,
        hierarchy.update_shift: shape.customers,
        hierarchy.update_sigma: shape.customers,
        preferences.update_population: True,
        preferences.update_factors: shape.customers,
        preferences.update_rho: shape.clicks and shape.purchases and shape.attributes > 0,
        preferences.update_loadings: shape.filters > 0,
        hierarchy.update_groups: True,
    }
    return [update for update, applies in wanted.items() if applies]


def sweep(chain: Chain) -> None:
    """Adapt the proposals, ever more gently and rarely so that the target is kept, then run the updates."""
    chain.sweeps += 1
    chain.gain = min(1.0, 4 * chain.sweeps**-0.6)
    measurements = int(chain.sweeps**0.4)
    if measurements > int((chain.sweeps - 1) ** 0.4):
        chain.curvature.measure(chain.likelihood, chain.state, share=min(1.0, 2 / measurements))
    for update in updates(chain.shape):
        if (chain.sweeps - 1) % _PERIODS.get(update, 1) == 0:
            update(chain)
