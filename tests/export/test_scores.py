"""A row is what the worker would have stored just after its event, whatever came later."""

import random
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

from tests.journeys.build import DAY, START, guest
from tests.store.site import DOMAIN, click, event, identify, native, page, records, sql, untidy, worker
from worker.common.errors import SojournError
from worker.core.journeys import window
from worker.core.training.fit import FitOptions
from worker.events import owners
from worker.events.event import SECOND
from worker.events.fields import from_datetime
from worker.jobs.export import scores
from worker.jobs.export.eras import FIRST_OWN_CONTEXT, Request
from worker.store import senders

SINCE = START * SECOND


@pytest.fixture
def old(model, publish):
    """A stored model whose data ends before every event."""
    return publish(replace(model, data_end=SINCE - 1))


@pytest.fixture
def export(engine, tmp_path):
    def export(since=SINCE, **choices):
        request = Request(since, options=FitOptions(effort=0.01), max_age=timedelta(999), **choices)
        scores.export_scores(engine, DOMAIN, request, tmp_path / "scores.parquet", lambda *_: None)
        rows = pq.read_table(tmp_path / "scores.parquet").to_pylist()
        found = {(row["customer_id"], row["event_id"]): row for row in rows}
        assert len(found) == len(rows)
        return found

    return export


def load(engine, events):
    pipeline = worker(engine)
    pipeline.apply(records(events))
    pipeline.drain_stale()


def features(row):
    return {
        name: value for name, value in row.items() if value is not None and not name.startswith("outcome_")
    }


def assert_later_events_change_nothing(engine, export, parts):
    earlier = {}
    for part in parts:
        load(engine, part)
        rows = export()
        assert {key: features(rows[key]) for key in earlier} == earlier
        earlier = {key: features(row) for key, row in rows.items()}
    return rows


def test_a_row_is_what_the_views_showed_just_after_its_event(engine, old, export):
    events = [native(each) for each in guest(3)] + [
        event("action", "new", "a", 5, name="view", offer_id="h1")
    ]
    events += [
        page("phone", "x", 9 * DAY),
        identify("guest3", "phone", 9 * DAY + 5),
        click("phone", "y", 9 * DAY + 9, "x"),
    ]
    shown = {}
    for each in sorted(events, key=lambda each: each["time"]):
        load(engine, [each])
        statement = """SELECT journey_id, customer_id, p_purchase_at_last_event, clicks,
                              (SELECT mean FROM sojourn.journey_preferences p
                               WHERE p.journey_id = j.journey_id AND attribute = 'price')
                       FROM sojourn.journey_scores j WHERE last_event_id = :id AND status <> 'purchased'"""
        for found in sql(engine, statement, id=each["event_id"]):
            shown[each["customer_id"], each["event_id"]] = found
    rows, names = export(), ("journey_id", "known_as", "p_purchase", "clicks", "preference_price")
    assert len(rows) == sum(each["type"] in ("page", "click", "action") for each in events) and len(shown) > 6
    for key, found in shown.items():
        row = tuple(rows[key][name] for name in names)
        assert row[:2] == found[:2] and row[2:] == pytest.approx(found[2:], rel=1e-5)
    assert (rows["phone", "x"]["known_as"], rows["phone", "y"]["known_as"]) == ("phone", "guest3")


@pytest.mark.parametrize("seed", range(4))
def test_later_events_and_sign_ins_change_no_row(seed, engine, old, export, monkeypatch):
    monkeypatch.setattr(senders, "_IDS_AT_ONCE", 3)
    monkeypatch.setattr(scores, "_HELD_BYTES", 3000)
    events = [each for each in untidy(seed) if each["time"] >= START]
    cuts = [0, *sorted(random.Random(seed).sample([each["time"] for each in events], 3)), 2**40]
    parts = [[each for each in events if a <= each["time"] < b] for a, b in pairwise(cuts)]
    rows = assert_later_events_change_nothing(engine, export, parts)
    assert len(rows) == sql(engine, "SELECT count(*) FROM sojourn_store.events WHERE kind IN (1, 2)")[0][0]


def test_a_device_that_is_handed_on_or_proves_a_crowds_leaves_earlier_rows_alone(engine, old, export):
    first = [page("pc", "p", 0), identify("ann", "pc", 5), click("pc", "c", 9, "p"), page("ann", "q", 20)]
    second = [identify("bob", "pc", 30), page("bob", "r", 40)]
    crowd = [identify(f"v{n}", "pc", 50 + n) for n in range(owners.MAX_SHARERS)]
    rows = assert_later_events_change_nothing(engine, export, [first, second, [*crowd, page("ann", "s", 99)]])
    assert [(rows["ann", key]["pages"], rows["ann", key]["clicks"]) for key in "qs"] == [(2, 1), (2, 0)]


def test_a_long_history_is_seen_through_the_window_of_the_time(engine, old, export, monkeypatch):
    monkeypatch.setattr(window, "MAX_EVENTS", 4)
    monkeypatch.setattr("worker.core.scoring.publishing.ROWS_AT_ONCE", 25)
    events = [page("c", f"p{n}", n) for n in range(7)]
    rows = assert_later_events_change_nothing(engine, export, [events[:3], events[3:]])
    assert [row["pages"] for row in rows.values()] == [1, 2, 3, 4, 3, 4, 3]


def test_outcomes_come_from_the_merged_history_and_stop_at_the_purchase(engine, old, export):
    bought = event("purchase", "ann", "b", 30, page_id="x", offer_id="h1", revenue=89.0, order_id="1")
    refund = event("refund", "ann", "r", 50, order_id="1", revenue=9.0)
    events = [page("ann", "p", 0), page("phone", "x", 9), identify("ann", "phone", 20), bought, refund]
    load(
        engine,
        [*events, click("ann", "after", 40, "x"), page("bob", "p", 0), click("bob", "c", 1, "unknown")],
    )
    rows = export()
    assert [rows[key]["outcome_revenue"] for key in (("ann", "p"), ("phone", "x"))] == [80, 80]
    assert rows["phone", "x"]["journey_id"] != rows["ann", "p"]["journey_id"]
    assert rows["bob", "p"]["outcome_purchased"] is False
    assert (rows["ann", "after"]["p_purchase"], rows["ann", "after"]["outcome_purchased"]) == (0, None)
    assert rows["bob", "c"]["journey_id"] is None


def test_each_row_has_the_newest_stored_model_that_ends_before_it(engine, model, old, publish, export):
    newer, _ = (publish(replace(model, data_end=SINCE + 10 * SECOND)) for _ in range(2))
    load(engine, [page("c", f"p{at}", at) for at in (5, 10, 11)])
    publish(replace(model, data_end=SINCE + SECOND, variant="no-cookies"))
    assert [row["model_version"] for row in export().values()] == [old, old, newer]


def test_without_an_old_enough_model_one_is_fitted_on_the_earlier_events_alone(
    engine, model, publish, export
):
    events = [native(each) for seed in range(90) for each in guest(seed)]
    since, cut = SINCE + 40 * DAY * SECOND, START + 44 * DAY
    load(engine, [each for each in events if each["time"] < cut])
    earlier = export(since)
    load(engine, [each for each in events if each["time"] >= cut] + [identify("guest1", "guest2", 45 * DAY)])
    publish(replace(model, data_end=(START + 99 * DAY) * SECOND))
    rows = export(since, until=since + 9 * DAY * SECOND)
    assert len(rows) > len(earlier) > 20
    assert {key: features(rows[key]) for key in earlier} == {
        key: features(row) for key, row in earlier.items()
    }
    for row in filter(lambda row: row["p_purchase"], rows.values()):
        assert row["model_version"] is None and row["context_id"] >= FIRST_OWN_CONTEXT
        assert row["model_data_end"] < row["time"] and since <= from_datetime(row["time"])


def test_the_rows_before_the_first_model_get_one_warning(engine, export, caplog):
    load(engine, [page("c", f"p{day}", day * DAY) for day in range(9)])
    with pytest.raises(SojournError, match="too few events"):
        export()
    assert (
        sum("have no scores" in each.message for each in caplog.records if each.levelname == "WARNING") == 1
    )


def test_too_short_a_history_is_refused_and_leaves_no_file(engine, export, tmp_path):
    load(engine, [page("c", "p", 0)])
    with pytest.raises(SojournError, match="too few events"):
        export()
    assert not list(tmp_path.iterdir())
