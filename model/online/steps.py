"""The two steps taken at nearly every event, each as one call, because calls from Python are dear."""

import numpy as np

from model.arrays import Flags, Singles
from model.jit import kernel
from model.online.choice import choose
from model.online.forecast import chances, scatter
from model.online.journey import remember
from model.online.options import PURCHASE, options
from model.online.posterior import combine, summarise

Globals = tuple[Singles, Singles, Singles, Singles]
"""The means and doubts of `population.theta_moments`, ρ, and `population.normal_points`."""

Page = tuple[Singles, int, Flags]
"""The offers, the page's type, and which offers were clicked before."""


@kernel
def click(model: Globals, gaussian: Singles, journey: Singles, page: Page, outcome: int) -> None:
    theta, doubts, rho, _ = model
    offers, page_type, clicked_before = page
    size, contexts = len(theta), len(doubts)
    moments = combine(doubts, size, len(rho) + 1, gaussian, journey)[0]
    among = options(offers, rho, size, page_type, clicked_before)
    _, sites = choose(theta, contexts, moments, among, outcome, 0.0)
    remember(size, contexts, moments, among, sites, journey)


@kernel
def forecast(
    model: Globals, gaussian: Singles, journey: Singles, page: Page, considered: Singles, out: Singles
) -> float:
    """Return the chance of a purchase. `out` gets the offers' chances of a click, then of being the one
    bought, then what `summarise` writes."""
    theta, doubts, rho, points = model
    offers, page_type, clicked_before = page
    size, contexts, personal, count = len(theta), len(doubts), len(rho) + 1, len(offers)
    nothing, purchase, buying = out[:0], np.int64(PURCHASE), np.bool_(True)
    posterior = combine(doubts, size, personal, gaussian, journey)
    summarise(theta, contexts, gaussian, posterior, out[2 * count :], nothing)
    cloud = scatter(theta, contexts, personal, posterior[0], points)
    chances(cloud, options(offers, rho, size, page_type, clicked_before), not buying, out[:count])
    chances(cloud, options(offers, rho, size, purchase, clicked_before), buying, out[count : 2 * count])
    return chances(cloud, options(considered, rho, size, purchase, clicked_before), buying, nothing)
