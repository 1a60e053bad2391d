"""Learning from one choice, by expectation propagation.

Let w be the chosen option's utility, error included. The choice says that every other option m fell
short of it, which has chance Φ(w - v_m). Each of these soft constraints is replaced by a Gaussian site
exp(scale + ν s - τ s² / 2) in s = w - x_m·d, fitted in turn to the mean and variance that the constraint
gives. Contexts lie along the lanes. Each has its own scale and ν; τ is their average, so that one
rank-one update serves them all.
"""

import numpy as np

from model.arrays import Index, Singles
from model.jit import inlined, kernel
from model.lanes import WIDTH, Lanes, exp, larger, load, spread, store, total, where
from model.online.journey import SCALE, SITE, TAU, WIDENING
from model.online.matrices import add_outer, leading
from model.online.options import Options, utility
from model.online.posterior import normalised
from model.padded import scratch, zeros
from model.special import log, normal_tail

_IDLE = 1e-3  # a constraint that bends less keeps only its scale, and is not fitted a second time


@inlined
def _log_mass(nu: Lanes, tau: np.floating, mean: Lanes, variance: np.floating) -> Lanes:
    """log ∫ N(s; mean, variance) exp(νs - τs²/2) ds, without its term -log(1 + τ·variance) / 2."""
    return (nu * (mean + mean + nu * variance) - tau * mean * mean) * (
        np.float32(0.5) / (np.float32(1) + tau * variance)
    )


@inlined
def _tail(z: Lanes, contexts: int) -> tuple[Lanes, Lanes, Lanes]:
    """`normal_tail`. A constant mask lets LLVM leave out the upper lanes where no context uses them."""
    if contexts > WIDTH // 2:
        return normal_tail(z)
    half, (log_chance, slope, bend) = leading(WIDTH // 2), normal_tail(z)
    return where(half, log_chance), where(half, slope), where(half, bend)


@kernel
def choose(
    theta: Singles, contexts: int, moments: Singles, among: Options, chosen: Index, advantage: float
) -> tuple[float, Singles]:
    """Condition `moments` on the choice, in place. Return the chance it had, and the sites.

    A negative `chosen` counts from the end. `advantage` is added to the chosen option's utility.
    """
    starts, columns, values = among
    size, count, width = len(theta), len(starts) - 1, moments.shape[1]
    chosen += count * (chosen < 0)
    mask, one, zero = leading(contexts), np.float32(1), np.int64(0)
    sites, pair = zeros(count, SITE), scratch(2, width)

    for block in range(0, width, WIDTH):  # w joins the Gaussian as its last coordinate
        store(moments, size * width + block, utility(among, chosen, moments, block))
    variance = one
    for entry in range(starts[chosen], starts[chosen + 1]):
        variance += values[entry] * moments[size, contexts + columns[entry]]
    for i in range(size):
        moments[i, contexts + size] = moments[size, contexts + i]
    moments[size, contexts + size] = max(variance, one)

    level = utility(among, chosen, theta, zero) + advantage
    weights = before = load(moments, (size + 1) * width)
    log_before, evidence, widening = log(larger(before, 1e-27)), spread(0.0), 1.0
    for again in range(2 if count > 2 else 1):
        for turn in range(count):
            m = turn - 2 if turn >= 2 else count - 1 - turn  # the outside options bind most, so go first
            tau = sites[m, TAU]
            if m == chosen or (again and tau == 0):
                continue
            for block in range(0, width, WIDTH):
                store(pair, block, load(moments, size * width + block) - utility(among, m, moments, block))
            mean, variance, gap = where(mask, load(pair, 0)), pair[0, contexts + size], level
            for entry in range(starts[m], starts[m + 1]):
                variance -= values[entry] * pair[0, np.uint64(contexts + columns[entry])]
                gap -= values[entry] * load(theta, columns[entry] * WIDTH)
            variance = max(variance, np.float32(0))

            nu, unshrink = load(sites, m * SITE), one / max(one - tau * variance, np.float32(1e-3))
            cavity_mean, cavity_variance = (mean - variance * nu) * unshrink, variance * unshrink
            scale = one / np.sqrt(one + cavity_variance)
            log_chance, slope, bend = _tail((cavity_mean + gap) * scale, contexts)
            evidence += log_chance
            if again:
                evidence -= load(sites, m * SITE + SCALE) + _log_mass(nu, tau, cavity_mean, cavity_variance)
                widening *= (one + tau * cavity_variance) / (one + sites[m, WIDENING])

            bent = min(total(weights * bend), one)
            if bent > _IDLE or again:
                new_tau = bent / (one + cavity_variance * (one - bent))
                new_nu = where(
                    mask, slope * scale + new_tau * (cavity_mean + slope * (cavity_variance * scale))
                )
                step = one / (one + (new_tau - tau) * variance)
                for block in range(0, width, WIDTH):
                    store(pair, width + block, load(pair, block) * ((tau - new_tau) * step))
                store(pair, width, load(pair, width) + (new_nu - nu) * step)
                add_outer(moments, zero, size + 1, pair, contexts)
                store(sites, m * SITE, new_nu)
                sites[m, TAU], sites[m, WIDENING] = new_tau, new_tau * cavity_variance
                log_chance -= _log_mass(new_nu, new_tau, cavity_mean, cavity_variance)
            store(sites, m * SITE + SCALE, log_chance)
        weights = normalised(log_before + evidence, contexts)
    store(moments, (size + 1) * width, weights)
    sites[chosen, TAU] = 1.0  # w is the chosen option's utility plus a unit error
    chance = total(before * exp(0.0 - larger(0.0 - where(mask, evidence), -20.0))) * np.sqrt(widening)
    return min(chance, 1.0), sites
