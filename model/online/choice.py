"""Learning from one choice, by expectation propagation.

Let w be the chosen option's utility, error included. The choice says that every other option m fell
short of it, which has chance Φ(w - v_m). Each of these soft constraints is replaced by a Gaussian site
exp(scale + ν s - τ s² / 2) in s = w - x_m·d, fitted in turn to the mean and variance that the constraint
gives. Contexts lie along the lanes. Each has its own scale and ν; τ is their average, so that one
rank-one update serves them all.
"""

import numpy as np

from model.arrays import Singles
from model.jit import inlined, kernel
from model.lanes import WIDTH, exp, load, spread, store, total, where
from model.online.matrices import add_outer, leading, zeros
from model.online.options import Options, utility
from model.online.population import Population
from model.online.posterior import journey_row, normalised
from model.online.primitives import larger, log, normal_tail

_PASSES = 2
_IDLE = 2e-3  # a site that would move its own mean by less, in standard deviations, is left as it was

# A site's row: ν and the scale in each context, then τ and the factor 1 + τ·variance that the scale omits.
_SCALE, _TAU, _WIDENING, _SITE = WIDTH, 2 * WIDTH, 2 * WIDTH + 1, 3 * WIDTH


@inlined
def _log_mass(nu, tau, mean, variance):  # type: ignore[no-untyped-def]
    """log ∫ N(s; mean, variance) exp(νs - τs²/2) ds, without its term -log(1 + τ·variance) / 2."""
    return (nu * (mean + mean + nu * variance) - tau * mean * mean) * (0.5 / (1.0 + tau * variance))


@kernel
def choose(
    population: Population, moments: Singles, among: Options, chosen: int, advantage: float
) -> tuple[float, Singles]:
    """Condition `moments` on the choice, in place. Return the chance it had, and the sites.

    `advantage` is added to the chosen option's utility.
    """
    size, contexts = len(population.theta), len(population.doubt)
    count, width = len(among.starts) - 1, moments.shape[1]
    mask, one = leading(contexts), np.float32(1)
    sites, pair = zeros(count, _SITE), zeros(2, width)

    for block in range(0, width, WIDTH):  # w joins the Gaussian as its last coordinate
        store(moments, size * width + block, utility(among, chosen, moments, block))
    variance = one
    for entry in range(among.starts[chosen], among.starts[chosen + 1]):
        variance += among.values[entry] * moments[size, contexts + among.columns[entry]]
    for i in range(size):
        moments[i, contexts + size] = moments[size, contexts + i]
    moments[size, contexts + size] = max(variance, one)

    level = utility(among, chosen, population.theta, 0) + advantage
    weights = before = load(moments, (size + 1) * width)
    log_before, evidence, widening = log(larger(before * 1e15, 1e-11)), spread(0.0), 1.0
    for sweep in range(_PASSES if count > 2 else 1):
        for turn in range(count):
            m = np.uint64(turn - 2 if turn >= 2 else count - 1 - turn)  # outside options bind most
            if m == chosen:
                continue
            for block in range(0, width, WIDTH):
                store(pair, block, load(moments, size * width + block) - utility(among, m, moments, block))
            mean, variance = where(mask, load(pair, 0)), pair[0, contexts + size]
            for entry in range(among.starts[m], among.starts[m + 1]):
                variance -= among.values[entry] * pair[0, np.uint64(contexts + among.columns[entry])]
            variance = max(variance, np.float32(0))

            at = np.int64(m) * _SITE
            nu, tau = load(sites, at), sites[m, _TAU]
            unshrink = one / max(one - tau * variance, np.float32(1e-3))
            open_mean, open_variance = (mean - variance * nu) * unshrink, variance * unshrink
            scale = one / np.sqrt(one + open_variance)
            gap = level - utility(among, m, population.theta, 0)
            log_chance, slope, bend = normal_tail((open_mean + gap) * scale)

            curvature = min(total(weights * bend), one) * scale * scale
            new_tau = curvature / (one - open_variance * curvature)
            new_mean = open_mean + slope * (open_variance * scale)
            new_nu = where(mask, slope * scale + new_tau * new_mean)
            evidence += log_chance - load(sites, at + _SCALE) - _log_mass(nu, tau, open_mean, open_variance)
            widening *= (one + tau * open_variance) / (one + sites[m, _WIDENING])
            if (
                total(weights * (new_mean - mean) * (new_mean - mean)) > _IDLE**2 * variance
                or new_tau - tau > 1e-3
            ):
                step = one / (one + (new_tau - tau) * variance)
                for block in range(0, width, WIDTH):
                    store(pair, width + block, load(pair, block) * ((tau - new_tau) * step))
                store(pair, width, load(pair, width) + (new_nu - nu) * step)
                add_outer(moments, 0, size + 1, pair, contexts)
                nu, tau = new_nu, new_tau
            store(sites, at, nu)
            store(sites, at + _SCALE, log_chance - _log_mass(nu, tau, open_mean, open_variance))
            sites[m, _TAU], sites[m, _WIDENING] = tau, tau * open_variance
        weights = normalised(log_before + evidence, contexts)
    store(moments, (size + 1) * width, weights)
    sites[chosen, _TAU] = 1.0  # w is the chosen option's utility plus a unit error
    chance = total(before * exp(0.0 - larger(0.0 - where(mask, evidence), -20.0))) * np.sqrt(widening)
    return min(chance, 1.0), sites


@kernel
def remember(
    population: Population, moments: Singles, among: Options, sites: Singles, journey: Singles
) -> None:
    """Multiply the sites into a stored journey, with w integrated out.

    With T = Στ, N = Σν and t = Σ τ_m x_m, that adds Σ τ_m x_m x_mᵀ - ttᵀ/T to Λ, tN/T - Σ ν_m x_m to h,
    and the scales and N²/2T to k.
    """
    size, contexts = len(population.theta), len(population.doubt)
    pulls, sums = zeros(size + 1, WIDTH), zeros(1, size)[0]
    nu_sum, scales, tau_sum = spread(0.0), spread(0.0), np.float32(0)
    for m in range(len(among.starts) - 1):
        nu, tau = load(sites, m * _SITE), sites[m, _TAU]
        nu_sum, scales, tau_sum = nu_sum + nu, scales + load(sites, m * _SITE + _SCALE), tau_sum + tau
        for entry in range(among.starts[m], among.starts[m + 1] if tau > 0 else among.starts[m]):
            i, value = among.columns[entry], among.values[entry]
            store(pulls, i * WIDTH, load(pulls, i * WIDTH) - nu * value)
            sums[i] += tau * value
            row = np.uint64(journey_row(contexts, i) + contexts)
            for other in range(among.starts[m], entry + np.uint32(1)):
                journey[row + among.columns[other]] += tau * value * among.values[other]
    for i in range(size):
        share, start = sums[i] / tau_sum, journey_row(contexts, i)
        store(pulls, i * WIDTH, load(pulls, i * WIDTH) + nu_sum * share)
        for c in range(contexts):
            journey[np.uint64(start + c)] += pulls[i, c]
        for j in range(i + 1):
            journey[np.uint64(start + contexts + j)] -= share * sums[j]
    scales += nu_sum * nu_sum * (0.5 / tau_sum)
    store(pulls, size * WIDTH, scales - total(scales * load(moments, (size + 1) * moments.shape[1])))
    for c in range(contexts):
        journey[c] += pulls[size, c]
        journey[contexts + c] = moments[size + 1, c]
