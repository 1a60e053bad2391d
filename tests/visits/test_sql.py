"""`visit_scores` and `sojourn.p_return` on Postgres, against simulated visitors."""

import uuid
from datetime import UTC, datetime, timedelta

import numpy as np
import psycopg
import pytest

from model.visits.scores import Score
from worker.store import schema
from worker.store.database import connect

LAST = datetime(2020, 3, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
SCORES = {
    Score.END_VISIT: 0.4,
    Score.REVISIT: 0.55,
    Score.GOAL_DIRECTED: 0.35,
    Score.EVENTUAL_PURCHASE: 0.3,
    Score.BUY: 0.2,
    Score.BACK: 0.6,
    Score.PAGE_RATE: 1 / 60,
    Score.QUICK_SHAPE: 2.5,
    Score.QUICK_SCALE: 15_000.0,
    Score.SLOW_SHAPE: 1.2,
    Score.SLOW_SCALE: 600_000.0,
}
READER = f"reader_{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def database(new_database):
    """A connection with only the reader's rights."""
    url = new_database()
    engine = connect(url)
    with engine.begin() as connection:
        schema.migrate(connection)
        schema.grant_reader(connection, READER)
    engine.dispose()
    extreme = SCORES | {
        Score.QUICK_SHAPE: 5e3,
        Score.SLOW_SHAPE: 5e3,
        Score.QUICK_SCALE: 1.0,
        Score.PAGE_RATE: 10.0,
    }
    with psycopg.connect(url, autocommit=True) as connection:
        for name, scores, purchased, lasts in (
            ("open", SCORES, False, 30 * DAY),
            ("bought", SCORES, True, 30 * DAY),
            ("urgent", SCORES, False, DAY),
            ("extreme", extreme, False, 3000 * DAY),
            ("unscored", None, False, 30 * DAY),
        ):
            connection.execute(
                """INSERT INTO sojourn_store.journeys (journey_id, customer_id, started_at, last_event_at,
                       last_event_id, expires_at, purchased, pages, clicks, visits, visit)
                   VALUES (%s, 'c', %s, %s, 'e', %s, %s, 1, 0, 2, %s)""",
                [name, LAST, LAST, LAST + lasts, purchased, scores and [scores[entry] for entry in Score]],
            )
        connection.execute(f"SET ROLE {READER}")
        yield connection


def p_return(database, within, silence, journey="open"):
    query = "SELECT sojourn.p_return(%s, %s, %s)"
    return database.execute(query, [journey, within, LAST + silence]).fetchone()[0]


@pytest.fixture(scope="module")
def visitors():
    """For each, the seconds until the next sign of life, and until the next visit."""
    rng, count = np.random.default_rng(0), 2_000_000
    ends, buys, back, quick = (
        rng.random(count) < SCORES[entry]
        for entry in (Score.END_VISIT, Score.BUY, Score.BACK, Score.GOAL_DIRECTED)
    )
    rate = np.where(
        quick,
        rng.gamma(SCORES[Score.QUICK_SHAPE], 1 / SCORES[Score.QUICK_SCALE], count),
        rng.gamma(SCORES[Score.SLOW_SHAPE], 1 / SCORES[Score.SLOW_SCALE], count),
    )
    away = np.where(back & ~buys, 1800 + rng.exponential(1 / rate), np.inf)
    pause = rng.exponential(1 / SCORES[Score.PAGE_RATE], count)
    # Those who go on see one more page, and end their visit there.
    return np.where(ends & ~buys, away, pause), np.where(ends, away, pause + away)


@pytest.mark.parametrize("silence", [0 * MINUTE, MINUTE, 10 * MINUTE, 30 * MINUTE, 5 * HOUR, 9 * DAY])
@pytest.mark.parametrize("within", [6 * HOUR, 7 * DAY])
def test_it_is_the_share_of_silent_visitors_who_return(database, visitors, silence, within):
    heard, visit = visitors
    returned = visit[heard > silence.total_seconds()] <= (silence + within).total_seconds()
    assert p_return(database, within, silence) == pytest.approx(
        returned.mean(), abs=4 * returned.std() / np.sqrt(len(returned))
    )


def test_it_falls_with_silence_and_rises_with_the_interval(database):
    steps = [30 * MINUTE, HOUR, DAY, 5 * DAY, 20 * DAY]
    assert (np.diff([p_return(database, DAY, step) for step in steps]) < 0).all()
    assert (np.diff([p_return(database, step, HOUR) for step in steps]) > 0).all()
    just_before = p_return(database, DAY, 30 * MINUTE - timedelta(milliseconds=1))
    assert just_before == pytest.approx(p_return(database, DAY, 30 * MINUTE), rel=1e-5)


def test_no_visit_can_begin_inside_the_gap_or_after_expiry(database):
    assert p_return(database, 20 * MINUTE, 5 * MINUTE) == 0
    assert p_return(database, 7 * DAY, HOUR, "urgent") == p_return(database, 23 * HOUR, HOUR) > 0
    assert p_return(database, 7 * DAY, 2 * DAY, "urgent") == 0


def test_as_of_before_the_last_event_counts_from_that_event(database):
    assert p_return(database, 3 * DAY, -DAY) == p_return(database, 2 * DAY, 0 * DAY)
    assert p_return(database, HOUR, -DAY) == 0


def test_purchased_unscored_and_unknown_journeys(database):
    found = [p_return(database, DAY, HOUR, journey) for journey in ("bought", "unscored", "unknown", None)]
    assert found == [0, None, None, None]


def test_odd_arguments_and_extreme_scores_give_chances(database):
    assert p_return(database, -DAY, HOUR) == p_return(database, 0 * DAY, HOUR) == 0
    for silence in (0 * DAY, 29 * MINUTE, HOUR, 2000 * DAY):
        assert 0 <= p_return(database, 900 * DAY, silence, "extreme") < 1
    query = """SELECT sojourn.p_return('open', '7 days'), sojourn.p_return('open', '1 day', 'infinity'),
                      sojourn.p_return(journey_id => 'open', within => '1000 years', as_of => '-infinity')"""
    assert database.execute(query).fetchone() == (0, 0, 0)


def test_the_view(database):
    query = """SELECT customer_id, visits, p_end_visit, p_revisit, p_goal_directed FROM sojourn.visit_scores
               WHERE journey_id IN ('open', 'unscored') ORDER BY journey_id"""
    scored, unscored = database.execute(query).fetchall()
    assert scored == pytest.approx(("c", 2, 0.4, 0.55, 0.35))
    assert unscored == ("c", 2, None, None, None)
