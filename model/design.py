"""From offers' fields to the attributes that utilities are linear in.

A table has a row for each offer and a column for each field, holding a number, a category's code or NaN.
Its last column says which leg the row is: FIRST_LEG, LONE_SECOND_LEG, or the row of the first leg that it
completes. A layout has a row for each field: its kind, its first attribute, its centre and scale, and whether
a second leg states it for the whole product. Other fields add up over the legs.
"""

import math

import numpy as np

from model.arrays import Doubles, Integers, Singles
from model.jit import kernel

BINARY, CATEGORY, NUMBER, LOG_GAP = range(4)
KIND, COLUMN, CENTRE, SCALE, WHOLE = range(5)
FIRST_LEG, LONE_SECOND_LEG = -1, -2

_LARGEST = 1e30
_MOST_DEVIATIONS = 8.0


@kernel
def tabulate(fields: Doubles, leg: int) -> Singles:
    """Turn [field, offer] values into a table."""
    width, count = fields.shape
    table = np.empty((count, width + 1), np.float32)
    for offer in range(count):
        for field in range(width):
            value = fields[field, offer]
            table[offer, field] = value if math.isnan(value) else min(max(value, -_LARGEST), _LARGEST)
        table[offer, width] = leg
    return table


@kernel
def merge(table: Singles, offers: Singles, rows: Integers, leg: int) -> Singles:
    """A copy of a table with these offers written at these rows, which may extend it."""
    count, width = table.shape
    for row in rows:
        count = max(count, row + 1)
    merged = np.empty((count, width), np.float32)
    for row in range(table.shape[0]):
        for field in range(width):
            merged[row, field] = table[row, field]
    for offer in range(rows.size):
        for field in range(width - 1):
            merged[rows[offer], field] = offers[offer, field]
        merged[rows[offer], width - 1] = leg
    return merged


@kernel
def expand(table: Singles, layout: Doubles, attributes: int) -> Singles:
    """The [offer, attribute] matrix of a table. A missing value counts as the average or the reference level.

    A gap is measured from the table's lowest value: for one leg among the same legs, for a whole product
    among all.
    """
    count, width = table.shape[0], layout.shape[0]
    matrix = np.zeros((count, attributes), np.float32)
    for field in range(width):
        kind, column = int(layout[field, KIND]), int(layout[field, COLUMN])
        if column < 0:
            continue
        lowest_first = lowest_second = math.inf
        if kind == LOG_GAP:
            for offer in range(count):
                value = table[offer, field]
                if table[offer, width] == FIRST_LEG or layout[field, WHOLE]:
                    lowest_first = value if value < lowest_first else lowest_first
                else:
                    lowest_second = value if value < lowest_second else lowest_second
        for offer in range(count):
            value = table[offer, field]
            if math.isnan(value):
                continue
            if kind == CATEGORY:
                if value > 0:
                    matrix[offer, column + int(value) - 1] = 1.0
                continue
            if kind == LOG_GAP:
                first = table[offer, width] == FIRST_LEG or layout[field, WHOLE]
                value = math.log(np.float32(1.0 + (value - (lowest_first if first else lowest_second))))
            scaled = (value - layout[field, CENTRE]) / layout[field, SCALE]
            matrix[offer, column] = min(max(scaled, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    for offer in range(count):
        partner = int(table[offer, width])
        if partner < 0:
            continue
        end = attributes
        for field in range(width - 1, -1, -1):
            start = int(layout[field, COLUMN])
            if start < 0:
                continue
            if not layout[field, WHOLE]:
                for column in range(start, end):
                    matrix[offer, column] += matrix[partner, column]
            end = start
    return matrix
