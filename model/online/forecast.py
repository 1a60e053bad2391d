"""Chances of clicking and buying, averaged over the posterior at fixed points.

A point is a context's mean plus or minus a fixed draw from the shared covariance. Each lane stands for one
context, so a block of lanes covers them all. At a point, the probit's chances come from a closed form:
with g an option's gap below the best and r = log Σ exp(-βg) the crowding at the top, its chance is
proportional to exp(-(a + c·r) g - b g²). The constants are fitted to the exact integral.
"""

import math

import numpy as np

from model.arrays import Singles
from model.jit import kernel
from model.lanes import WIDTH, exp, load, spread, store, total
from model.online.matrices import cholesky, product, zeros
from model.online.options import Options, utility
from model.online.population import Population
from model.online.primitives import larger, log, normal_tail, rough_exp2

_BITS = 1 / math.log(2)
_CROWDING = 1.737  # β
_SLOPE, _CROWDED_SLOPE, _BEND = 0.818, 0.428, 0.252  # a, c and b
_RISE, _RISE_FADE = 0.904, 0.226  # the winner's utility has mean best + rise·r / (1 + fade·r)
_NARROWING = 0.818  # and variance 1 / (1 + narrowing·r)
_TILT = 0.435  # given a purchase, the slope grows by this much of the slope of log P(buy)
_LEAST_SHARE = 1e-3  # a less likely context gets no lane
_LEAST_CHANCE = 1e-9


@kernel
def scatter(
    population: Population, personal: int, moments: Singles, points: Singles
) -> tuple[Singles, Singles]:
    """The posterior as `centres[coordinate, lane]` and `noise[coordinate, point]`.

    Two more rows of `centres` hold the lanes' weights, and the variance of the purchase intercept given
    the preferences. That variance is left out of the noise, because `chances` integrates it exactly.
    """
    size, contexts = len(population.theta), len(population.doubt)
    lower = cholesky(moments, contexts, size)
    centres, lanes = zeros(size + 2, WIDTH), zeros(1, WIDTH)[0]
    centres[size + 1, 0] = lower[personal - 1, personal - 1] ** 2
    lower[personal - 1, personal - 1] = 0.0
    weights, mass, free = moments[size + 1], np.float32(0), WIDTH
    for c in range(contexts):
        if weights[c] > _LEAST_SHARE:
            lanes[c], mass, free = 1.0, mass + weights[c], free - 1
    for _ in range(free):  # each further lane goes to the context whose lanes weigh most
        best, heaviest = 0, np.float32(0)
        for c in range(contexts):
            if lanes[c] > 0 and weights[c] > heaviest * lanes[c]:
                best, heaviest = c, weights[c] / lanes[c]
        lanes[best] += 1
    lane = 0
    for c in range(contexts):
        for _ in range(int(lanes[c])):
            for i in range(size):
                centres[i, np.uint64(lane)] = population.theta[i, c] + moments[i, c]
            centres[size, lane] = weights[c] / (lanes[c] * mass)
            lane += 1
    return centres, product(lower, 0, size, size, points, True)


@kernel
def chances(centres: Singles, noise: Singles, size: int, among: Options, buying: bool, out: Singles) -> float:
    """Fill `out`, unless it is empty, with the leading options' chances.

    When `buying`, the last option is buying nothing: return the chance of a purchase, and give the
    offers' chances on that condition.
    """
    count = len(among.starts) - 1 - buying
    means, shifts, gaps, sums = (
        zeros(count, WIDTH),
        zeros(count, WIDTH),
        zeros(count, WIDTH),
        zeros(count, WIDTH),
    )
    for m in range(count):
        store(means, m * WIDTH, utility(among, m, centres, 0))
    stop, mass = count * WIDTH, spread(0.0)
    for block in range(0, noise.shape[1], WIDTH):
        for m in range(count):
            store(shifts, m * WIDTH, utility(among, m, noise, block))
        for mirrored in range(2):
            sign, best = np.float32(1 - 2 * mirrored), spread(-1e30)
            for at in range(0, stop, WIDTH):
                value = load(means, at) + sign * load(shifts, at)
                store(gaps, at, value)
                best = larger(value, best)
            crowd = spread(0.0)
            for at in range(0, stop, WIDTH):
                crowd += rough_exp2((load(gaps, at) - best) * (_CROWDING * _BITS))
            crowding = log(crowd)
            weights, slope = load(centres, size * WIDTH), _SLOPE + _CROWDED_SLOPE * crowding
            if buying:
                variance = (1.0 + centres[size + 1, 0]) + 1.0 / (1.0 + _NARROWING * crowding)
                scale = exp(-0.5 * log(variance))
                winner = best + _RISE * crowding / (1.0 + _RISE_FADE * crowding)
                log_chance, hazard, _ = normal_tail(larger(winner * scale, -8.0))
                weights, slope = weights * exp(log_chance), slope + _TILT * hazard * scale
            mass += weights
            if len(out):
                slope, crowd = slope * _BITS, spread(0.0)
                for at in range(0, stop, WIDTH):
                    gap = load(gaps, at) - best
                    share = rough_exp2(gap * (slope - (_BEND * _BITS) * gap))
                    store(gaps, at, share)
                    crowd += share
                weights = weights / crowd
                for at in range(0, stop, WIDTH):
                    store(sums, at, load(sums, at) + weights * load(gaps, at))
    whole = total(mass)
    for m in range(len(out)):
        out[m] = max(total(load(sums, m * WIDTH)) / whole, _LEAST_CHANCE)
    return min(max(whole / (2 * noise.shape[1] // WIDTH), _LEAST_CHANCE), 1 - 1e-6)
