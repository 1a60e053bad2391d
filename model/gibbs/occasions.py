"""The log likelihood of journeys' clicks, purchases and filters, with its derivatives in b = θ + μ."""

import math
from typing import NamedTuple

import numpy as np

from model._native.jit import borrowing, inlined, kernel
from model._native.lanes import WIDTH, Lanes, larger, load, prefetch, spread, store, where
from model._native.padded import zeros
from model.gibbs.quadrature import Choice, choice_for, log_choices
from model.gibbs.tiles import SEARCH_ROW, START, Tiles
from model.spec.arrays import Doubles, Flags, Integers, Singles
from model.spec.normal import LOG_ROOT_TAU, log_cdf
from model.spec.probit import log_choice

_AHEAD = (
    4096  # singles. The numbers do not fit in any cache, and a pass would spend a third of its time waiting
)


class Sums(NamedTuple):
    """What the kernels add to, for each journey of a block."""

    log: Doubles
    gradient: Singles  # [journey, size]
    information: Singles  # [journey, size, size]: minus the Hessian, roughly. Empty unless it is wanted


class Scratch(NamedTuple):
    """One thread's working arrays."""

    choice: Choice
    entries: Singles  # [entry, lane]
    shares: Singles  # [1, lane]: what censoring leaves of the derivatives
    centred: Singles  # [entry and row, lane], for the information
    single: Singles  # [4, alternative], for one occasion by itself


@kernel
def scratch_for(size: int, alternatives: int, inform: bool) -> Scratch:
    lanes = zeros(size, WIDTH), zeros(1, WIDTH), zeros(size * alternatives * inform, WIDTH)
    return Scratch(choice_for(alternatives, inform), *lanes, zeros(4, alternatives))


class _Tile(NamedTuple):
    """Where one tile lies in `Tiles`."""

    lane: int
    lanes: int
    row: int
    rows: int
    entry: int
    entries: int
    binary: int
    word: int
    number: int


@inlined
def _locate(tiles: Tiles, index: int) -> _Tile:
    starts, lanes = tiles.starts, WIDTH
    while not tiles.occasions.alternatives[index * WIDTH + lanes - 1]:
        lanes -= 1
    row, entry = starts[index, START.row], starts[index, START.entry]
    rows, entries = starts[index + 1, START.row] - row, starts[index + 1, START.entry] - entry
    word, number = starts[index, START.word], starts[index, START.number]
    return _Tile(index * WIDTH, lanes, row, rows, entry, entries, tiles.binary[index], word, number)


@inlined
def _word(tiles: Tiles, tile: _Tile, row: int, entry: int) -> np.uint32:
    return tiles.words[np.uint64(tile.word + row * tile.binary + entry)]


@inlined
def _number(tiles: Tiles, tile: _Tile, row: int, entry: int) -> Lanes:
    at = (tile.number + row * (tile.entries - tile.binary) + entry - tile.binary) * WIDTH
    prefetch(tiles.numbers, at + _AHEAD)
    return load(tiles.numbers, at)


@inlined
def _utilities(tiles: Tiles, tile: _Tile, b: Singles, first: int, stretch: Singles, scratch: Scratch) -> None:
    weights = scratch.entries
    for lane in range(tile.lanes):
        journey = np.uint64(tiles.occasions.journey[tile.lane + lane] - first)
        for entry in range(tile.entries):
            weights[entry, lane] = b[journey, np.uint64(tiles.columns[np.uint64(tile.entry + entry)])]
    for entry in range(tile.entries):
        store(
            weights, entry * WIDTH, load(weights, entry * WIDTH) * stretch[tiles.columns[tile.entry + entry]]
        )
    for row in range(0, tile.rows, 2):
        even, odd = spread(0.0), spread(0.0)
        for entry in range(tile.binary):
            even += where(_word(tiles, tile, row, entry), load(weights, entry * WIDTH))
            odd += where(_word(tiles, tile, row + 1, entry), load(weights, entry * WIDTH))
        for entry in range(tile.binary, tile.entries):
            even += _number(tiles, tile, row, entry) * load(weights, entry * WIDTH)
            odd += _number(tiles, tile, row + 1, entry) * load(weights, entry * WIDTH)
        store(scratch.choice.utilities, row * WIDTH, even)
        store(scratch.choice.utilities, (row + 1) * WIDTH, odd)


@borrowing
def _by_itself(count: int, chosen: int, search_survival: float, lane: int, scratch: Scratch) -> float:
    """One lane, where the tile's rule does not do: its utilities are extreme, or a search may still come."""
    choice, single = scratch.choice, scratch.single
    utilities, gradient, searching = single[0], single[1], single[2]
    curvatures = single[3, : len(choice.curvatures)]
    for row in range(count):
        utilities[row] = choice.utilities[row, lane]
    log = log_choice(utilities, count, chosen, gradient, curvatures)
    if search_survival > 0:
        search = log_choice(utilities, count, SEARCH_ROW, searching, curvatures[:0]) + math.log(
            search_survival
        )
        log = max(search, log) + math.log1p(math.exp(-abs(search - log)))
        share = math.exp(search - log)
        for row in range(count):
            gradient[row] += share * (searching[row] - gradient[row])
    for row in range(count):
        choice.gradient[row, lane] = gradient[row]
        if len(curvatures):
            choice.curvatures[row, lane] = curvatures[row]
    return log


@inlined
def _add_logs(tiles: Tiles, tile: _Tile, first: int, scratch: Scratch, sums: Sums) -> None:
    occasions = tiles.occasions
    for lane in range(tile.lanes):
        at, log, share = np.uint64(tile.lane + lane), float(scratch.choice.log[0, lane]), 1.0
        survival, certainty = occasions.search_survival[at], occasions.certainty[at]
        if not log < 0.5 or survival > 0:
            log = _by_itself(occasions.alternatives[at], occasions.chosen[at], survival, lane, scratch)
        if certainty < 1:
            declined = certainty * math.exp(log)
            log, share = math.log(1 - certainty + declined), declined / (1 - certainty + declined)
        sums.log[occasions.journey[at] - first] += log
        scratch.shares[0, lane] = share


@inlined
def _add_gradients(
    tiles: Tiles, tile: _Tile, first: int, stretch: Singles, scratch: Scratch, sums: Sums
) -> None:
    by_row, totals = scratch.choice.gradient, scratch.entries
    for entry in range(tile.entries):
        even, odd = spread(0.0), spread(0.0)
        for row in range(0, tile.rows if entry < tile.binary else 0, 2):
            even += where(_word(tiles, tile, row, entry), load(by_row, row * WIDTH))
            odd += where(_word(tiles, tile, row + 1, entry), load(by_row, (row + 1) * WIDTH))
        for row in range(0, 0 if entry < tile.binary else tile.rows, 2):
            even += _number(tiles, tile, row, entry) * load(by_row, row * WIDTH)
            odd += _number(tiles, tile, row + 1, entry) * load(by_row, (row + 1) * WIDTH)
        factor = load(scratch.shares, 0) * stretch[tiles.columns[tile.entry + entry]]
        store(totals, entry * WIDTH, (even + odd) * factor)
    for lane in range(tile.lanes):
        journey = np.uint64(tiles.occasions.journey[tile.lane + lane] - first)
        for entry in range(tile.entries):
            sums.gradient[journey, np.uint64(tiles.columns[np.uint64(tile.entry + entry)])] += totals[
                entry, lane
            ]


@borrowing
def _add_information(
    tiles: Tiles, tile: _Tile, first: int, stretch: Singles, scratch: Scratch, sums: Sums
) -> None:
    """The scatter of the rows about their mean, weighted by their curvatures."""
    curvatures, centred, mass = scratch.choice.curvatures, scratch.centred, spread(0.0)
    for row in range(tile.rows):
        store(curvatures, row * WIDTH, larger(load(curvatures, row * WIDTH), 0.0))
        mass += load(curvatures, row * WIDTH)
    for entry in range(tile.entries):
        column, at, mean = tiles.columns[tile.entry + entry], entry * tile.rows * WIDTH, spread(0.0)
        for row in range(tile.rows):
            if entry < tile.binary:
                x = where(_word(tiles, tile, row, entry), spread(stretch[column]))
            else:
                x = _number(tiles, tile, row, entry) * stretch[column]
            store(centred, at + row * WIDTH, x)
            mean += x * load(curvatures, row * WIDTH)
        mean = mean / larger(mass, 1.0)
        for offset in range(at, at + tile.rows * WIDTH, WIDTH):
            store(centred, offset, load(centred, offset) - mean)
        for earlier in range(entry + 1):
            product = spread(0.0)
            for offset in range(0, tile.rows * WIDTH, WIDTH):
                other = load(centred, earlier * tile.rows * WIDTH + offset)
                product += load(centred, at + offset) * other * load(curvatures, offset)
            store(scratch.entries, earlier * WIDTH, product * load(scratch.shares, 0))
        for lane in range(tile.lanes):
            journey = np.uint64(tiles.occasions.journey[tile.lane + lane] - first)
            for earlier in range(entry + 1):
                beside = np.uint64(tiles.columns[np.uint64(tile.entry + earlier)])
                sums.information[journey, np.uint64(column), beside] += scratch.entries[earlier, lane]
                sums.information[journey, beside, np.uint64(column)] = sums.information[
                    journey, column, beside
                ]


@borrowing
def add_choices(tiles: Tiles, b: Singles, first: int, stretch: Singles, scratch: Scratch, sums: Sums) -> None:
    """Utilities are the rows times `stretch` times b. Row 0 of `b` and of `sums` is journey `first`."""
    for index in range(len(tiles.binary)):
        tile = _locate(tiles, index)
        _utilities(tiles, tile, b, first, stretch, scratch)
        last = tile.row + tile.rows
        log_choices(tiles.chosen[tile.row : last], tiles.passed_over[tile.row : last], scratch.choice)
        _add_logs(tiles, tile, first, scratch, sums)
        _add_gradients(tiles, tile, first, stretch, scratch, sums)
        if len(sums.information):
            _add_information(tiles, tile, first, stretch, scratch, sums)


@borrowing
def add_filters(used: Flags, b: Singles, loadings: Singles, sums: Sums) -> None:
    attributes = loadings.shape[1] - 1
    for journey in range(len(b)):
        for g in range(len(loadings)):
            utility = loadings[g, attributes]
            for k in range(attributes):
                utility += loadings[g, k] * b[journey, k]
            sign = 1.0 if used[journey, g] else -1.0
            log = log_cdf(sign * utility)
            ratio = math.exp(-0.5 * utility * utility - LOG_ROOT_TAU - log)
            sums.log[journey] += log
            for k in range(attributes):
                sums.gradient[journey, k] += np.float32(sign * ratio) * loadings[g, k]
            for k in range(attributes if len(sums.information) else 0):
                scaled = np.float32(ratio * (ratio + sign * utility)) * loadings[g, k]
                for other in range(attributes):
                    sums.information[journey, k, other] += scaled * loadings[g, other]


@borrowing
def preferences(theta: Doubles, mu: Doubles, context: Integers, customer: Integers, b: Singles) -> None:
    """b[journey] = θ + μ."""
    for journey in range(len(b)):
        own_context, own_customer = np.uint64(context[journey]), np.uint64(customer[journey])
        for k in range(b.shape[1]):
            b[journey, k] = theta[own_context, k]
        for k in range(mu.shape[1]):
            b[journey, k] += np.float32(mu[own_customer, k])
