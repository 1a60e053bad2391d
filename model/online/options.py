"""The alternatives of one occasion, as sparse rows over a context's vector. `Shape` gives the layout."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.arrays import Flags, Singles
from model.jit import inlined, kernel
from model.lanes import Lanes, load, spread


class Options(NamedTuple):
    """The offers come first and the outside options last, so that negative outcomes index from the end."""

    starts: NDArray[np.uint32]  # [option + 1]
    columns: NDArray[np.uint32]  # [entry], rising within an option
    values: Singles  # [entry]


@kernel
def options(
    offers: Singles, scale: Singles, clicked_before: Flags, click: int, search: int, size: int
) -> Options:
    """A page's offers, leaving and searching again; or, if `click` is the purchase intercept's index,
    the offers and buying nothing. `click` and `search` are where the intercepts sit."""
    count, attributes = offers.shape
    page = click > attributes
    starts = np.empty(count + (3 if page else 2), np.uint32)
    columns = np.empty(count * (attributes + 3) + 1, np.uint32)
    values = np.empty(len(columns), np.float32)
    at, one = np.uint64(0), np.uint64(1)
    for m in range(count):
        starts[m] = at
        for i in range(attributes):  # without a branch: a zero is written, then overwritten
            columns[at], values[at] = i, offers[m, i] * scale[i]
            at += np.uint64(offers[m, i] != 0)
        columns[at], values[at] = click, 1.0
        at += one
        if page:
            columns[at], values[at] = size - 2, 1.0
            at += np.uint64(clicked_before[m])
            columns[at], values[at] = size - 1, np.log(np.float32(m + 1))
            at += one
    starts[count] = starts[count + 1] = at
    if page:
        columns[at], values[at] = search, 1.0
        starts[count + 2] = at + one
    return Options(starts, columns, values)


@inlined
def utility(among: Options, m: int, matrix: Singles, block: int) -> Lanes:
    """Option m's row times the lanes of `matrix` from column `block` on."""
    result = spread(0.0)
    for entry in range(among.starts[m], among.starts[m + 1]):
        result += among.values[entry] * load(matrix, among.columns[entry] * matrix.shape[1] + block)
    return result
