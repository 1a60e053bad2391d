"""The filter's frequent steps, each as one kernel.

`customer` is a belief of `Filter`, whose last Gaussian is the one that the attended journey meets.
"""

import numpy as np

from model.arrays import Flags, Singles
from model.dataset import NO_PURCHASE
from model.jit import borrow, kernel
from model.online.choice import choose
from model.online.forecast import chances, scatter
from model.online.journey import remember
from model.online.options import PURCHASE, options
from model.online.posterior import Posterior, blend, combine, summarise

Globals = tuple[Singles, Singles, Singles, Singles]
"""The means and doubts of `population.theta_moments`, ρ, and `population.normal_points`."""

Page = tuple[Singles, int, Flags]
"""The offers, the page's type, and which offers were clicked before."""


@kernel
def _attended(model: Globals, customer: Singles) -> Singles:
    personal = len(model[2]) + 1
    return customer[len(customer) - personal * (personal + 3) // 2 :]


@kernel
def meet(model: Globals, customer: Singles, journey: Singles) -> Posterior:
    theta, doubts, rho, _ = model
    return combine(doubts, len(theta), len(rho) + 1, _attended(model, customer), journey)


@kernel
def click(model: Globals, posterior: Posterior, journey: Singles, page: Page, outcome: int) -> None:
    """Revise the journey and its posterior. The outcome is an offer's index, SEARCH or LEAVE."""
    theta, doubts, rho, _ = model
    offers, page_type, clicked_before = borrow(page)
    size, contexts, moments = len(theta), len(doubts), borrow(posterior[0])
    among = options(offers, rho, size, page_type, clicked_before)
    _, sites = choose(theta, contexts, moments, among, outcome, 0.0)
    remember(size, contexts, moments, among, sites, journey)


@kernel
def forecast(
    model: Globals, customer: Singles, posterior: Posterior, page: Page, considered: Singles
) -> tuple[Singles, float, Singles, Singles]:
    """The belief's summary; the chance of a purchase among `considered`; and each offer's chance that the
    next action is a click on it, and that it is the one bought, given that one on its page is.

    The posterior is used up.
    """
    theta, doubts, rho, points = model
    posterior, considered, (offers, page_type, clicked_before) = borrow((posterior, considered, page))
    size, contexts, personal, count = len(theta), len(doubts), len(rho) + 1, len(offers)
    summary, both = np.empty(4 * personal + contexts, np.float32), np.empty(2 * count, np.float32)
    p_click, p_choice, nothing = both[:count], both[count:], both[:0]
    purchase, buying = np.int64(PURCHASE), np.bool_(True)
    summarise(theta, contexts, _attended(model, customer), posterior, summary, nothing)
    cloud = scatter(theta, contexts, personal, posterior[0], points)
    chances(cloud, options(offers, rho, size, page_type, clicked_before), not buying, p_click)
    chances(cloud, options(offers, rho, size, purchase, clicked_before), buying, p_choice)
    p_purchase = chances(cloud, options(considered, rho, size, purchase, clicked_before), buying, nothing)
    return summary, p_purchase, p_click, p_choice


@kernel
def count_pending(
    model: Globals, customer: Singles, journey: Singles, considered: Singles, matured: float
) -> Singles:
    """The Gaussian that also counts a journey which has led to no purchase so far.

    Its likelihood, 1 - matured·P(buy), mixes knowing nothing with knowing that it bought nothing.
    """
    theta, doubts, rho, _ = model
    contexts, personal = len(doubts), len(rho) + 1
    gaussian, posterior = _attended(model, customer), meet(model, customer, journey)
    summary, result = np.empty(4 * personal + contexts, np.float32), np.empty_like(gaussian)
    summarise(theta, contexts, gaussian, posterior, summary, result)
    if matured > 0:
        basket = options(considered, rho, len(theta), np.int64(PURCHASE), np.empty(0, np.bool_))
        chance, _ = choose(theta, contexts, posterior[0], basket, np.int64(NO_PURCHASE), 0.0)
        unbought = np.empty_like(gaussian)
        summarise(theta, contexts, gaussian, posterior, summary, unbought)
        blend(result, unbought, matured * chance / (matured * chance + (1 - matured)), personal)
    return result
