"""Thinning keeps each case with its own rows."""

import numpy as np

from worker.tools.evaluation import examples
from worker.tools.evaluation.examples import Example, Examples


def test_thinned_tables_hold_the_rows_of_exactly_the_cases_below_the_share(monkeypatch):
    monkeypatch.setattr(examples, "MAX_BYTES", 4_000)
    rng, kept = np.random.default_rng(0), Examples()
    cases = [Example(rng.random(), number, 0, 1.0, 1, (), int(rng.integers(1, 6))) for number in range(500)]
    for case in cases:
        if case.lot < kept.share:
            column = np.full((case.size, 1), float(case.customer))
            kept.add(case, {"narrow": column, "wide": column * [1, -1, 2]})

    expected = [case for case in cases if case.lot < kept.share]
    assert kept.rows == expected and 50 < len(expected) < 150
    owners = np.array([[case.customer] for case in expected for _ in range(case.size)])
    tables = kept.tables()
    assert np.array_equal(tables["narrow"], owners) and np.array_equal(tables["wide"], owners * [1, -1, 2])
    assert sum(table.nbytes for table in tables.values()) <= 4_000
