import math
import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import event

from model.calibration.delays import Delays
from tests.journeys.build import HOTELS, hotels
from tests.life.site import LATER, guests, spoiled
from tests.services.waiting import wait_until
from worker.common.errors import SojournError
from worker.jobs.refit import extract, lease
from worker.jobs.refit.due import due
from worker.jobs.refit.schedule import Schedule
from worker.store import models, refits, settings

OUTCOMES = "SELECT outcome FROM sojourn_store.refits ORDER BY refit_id"


def customers_of(histories):
    return [history[0].customer_id for history in histories]


def test_too_few_journeys_is_said_plainly_and_is_no_failure(empty_site):
    empty_site.load(guests(range(5)))
    with pytest.raises(SojournError, match="needs 100 journeys"):
        empty_site.refit()
    assert empty_site.sql(OUTCOMES) == []


def test_a_first_model_learns_from_everyone_with_no_transaction_open(site, fitter):
    held = []
    open_transactions = """SELECT count(*) FROM pg_stat_activity
                           WHERE datname = current_database() AND backend_xmin IS NOT NULL
                             AND state = 'idle in transaction'"""
    fitter.meanwhile = lambda: held.extend(site.sql(open_transactions))
    assert site.refit().version == site.active
    assert sorted(customers_of(fitter.histories)) == sorted(f"guest{seed}" for seed in range(60))
    assert held == [(0,)]
    assert site.sql("SELECT round(sum(share)::numeric, 3) FROM sojourn.contexts") == [(1,)]


def test_a_worse_candidate_is_kept_with_the_reason_and_changes_nothing(site, fitter, model):
    first = site.refit().version
    fitter.model = spoiled(model)
    result = site.refit()
    assert site.active == first
    assert fitter.previous is not None
    [(reason,)] = site.sql("SELECT refused FROM sojourn.models WHERE model_version = :v", v=result.version)
    assert "log loss on seen journeys" in reason
    assert len(fitter.histories) == 60
    assert site.sql(OUTCOMES) == [("published",), ("refused",)]


def test_a_model_that_is_not_finite_never_goes_live(site, fitter, model):
    fitter.model = spoiled(model, math.nan)
    with pytest.raises(SojournError, match="not all finite"):
        site.refit()
    assert site.sql("SELECT active, refused IS NOT NULL FROM sojourn.models") == [(False, True)]
    assert site.call(due, Schedule()) is None  # backing off


def test_even_a_first_model_must_match_the_counted_purchases(site, fitter):
    site.load([event for event in guests(range(60, 300)) if event["type"] != "purchase"])
    with pytest.raises(SojournError, match="forecasts a purchase rate of"):
        site.refit()
    assert site.active is None
    assert site.call(due, Schedule()) is None  # backing off


def test_the_candidates_own_delays_do_not_judge_it(site, fitter, model):
    site.refit()
    honest = site.refit().summary
    never = Delays(np.array([0.0, 1e12]), np.array([0.0, 1.0]))
    fitter.model = replace(model, remaining=never)
    against = re.compile(r"purchases \S+ against (\S+)")
    assert against.search(site.refit().summary)[1] == against.search(honest)[1]


def test_an_id_with_most_journeys_and_one_with_a_wrong_clock_do_not_take_the_fit_over(site, fitter):
    [(end,)] = site.sql("SELECT max(time) FROM sojourn_store.events")
    page = guests([0])[0]
    robot = [
        page | {"customer_id": "robot", "event_id": n, "page_id": n, "query": {"city": n}} for n in range(850)
    ]
    site.load([*robot, page | {"customer_id": "early bird", "time": page["time"] + LATER}])
    site.refit()
    sizes = dict(zip(customers_of(fitter.histories), map(len, fitter.histories), strict=True))
    assert 0 < sizes["robot"] < 25
    assert "early bird" not in sizes
    assert site.call(models.load, site.active).data_end == end


def test_new_customers_are_held_out_from_the_candidate(site, fitter, monkeypatch):
    monkeypatch.setattr(extract, "MIN_HELD_OUT", 10)
    site.refit()
    site.load(guests(range(1000, 1120), LATER))
    assert "held-out journeys" in site.refit().summary
    everyone = {customer for (customer,) in site.sql("SELECT customer_id FROM sojourn.customers")}
    left_out = everyone - set(customers_of(fitter.histories))
    assert len(left_out) == 12
    assert left_out < {f"guest{seed}" for seed in range(1000, 1120)}


def test_past_the_size_a_seeded_sample_of_whole_customers_is_read(site, fitter):
    def sample(seed):
        data = site.call(extract.extract, None, seed, None, 3000, lambda _: None)
        assert data.sampled
        return list(data.training)

    stored = dict(site.sql("SELECT customer_id, events FROM sojourn.customers"))
    first = sample(1)
    assert all(len(history) == stored[history[0].customer_id] for history in first)
    assert (
        2500 < sum(10 + len(getattr(event, "offers", ())) for history in first for event in history) <= 3000
    )
    assert sample(1) == first != sample(2)
    assert "sample of customers" in site.refit(max_size=3000).summary


def test_a_crawler_does_not_crowd_out_the_sample(site, fitter, monkeypatch):
    monkeypatch.setattr(extract, "MAX_CUSTOMER_SIZE", 2000)
    page = guests([0])[0] | {"customer_id": "crawler"}
    site.load([page | {"event_id": n, "page_id": n} for n in range(200)])
    read = customers_of(site.call(extract.extract, None, 0, None, extract.MAX_SIZE, lambda _: None).training)
    assert len(read) == 60
    assert "crawler" not in read
    assert "sample of customers" not in site.refit().summary


def test_a_chosen_variant_skips_the_comparison_and_holds_for_later_refits(site, fitter, model):
    site.refit()
    site.call(refits.choose_variant, "no-cookies")
    assert "variant" in site.call(due, Schedule())
    assert "Log loss" not in (result := site.refit()).summary
    assert result.version == site.active
    site.refit()
    assert fitter.options.variant == "no-cookies"


@pytest.mark.parametrize("change", ["variant", "activation"])
def test_a_decision_made_during_a_refit_stands(site, fitter, model, change):
    fitter.meanwhile = {
        "variant": lambda: site.call(refits.choose_variant, "no-cookies"),
        "activation": lambda: site.publish(model),
    }[change]
    result = site.refit()
    assert "while it was being fitted" in result.refused
    assert site.active != result.version


def test_a_model_is_not_published_under_a_domain_adopted_meanwhile(site, fitter):
    fitter.meanwhile = lambda: site.call(
        settings.adopt_domain, hotels(HOTELS.replace('stars = "number"', ""))
    )
    with pytest.raises(SojournError, match="differs"):
        site.refit()
    assert site.call(models.listing) == []


def test_a_corrupt_active_model_is_replaced(site, fitter):
    site.refit()
    assert site.call(due, Schedule()) is None
    site.corrupt(site.active)
    assert "cannot be read" in site.call(due, Schedule())
    assert site.refit().version == site.active
    assert fitter.previous is None


def test_a_context_id_is_never_given_out_again(site, fitter, model):
    site.publish(replace(model, contexts=[replace(each, id=each.id + 100) for each in model.contexts]))
    for _ in range(2):
        site.publish(model)
    site.call(models.prune, 1)
    site.refit(cold=True)
    assert fitter.options.first_context_id == max(each.id for each in model.contexts) + 101


def test_a_second_refit_gives_way(site, fitter):
    second = []
    fitter.meanwhile = lambda: second.append(site.refit(wait=False))
    site.refit()
    assert second == [None]
    assert site.sql(OUTCOMES) == [("published",)]


def test_of_many_at_once_one_gets_the_lease(empty_site):
    barrier, taken = threading.Barrier(5), []

    def take():
        barrier.wait()
        taken.append(empty_site.call(refits.acquire, 100))

    threads = [threading.Thread(target=take) for _ in range(5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert taken.count(None) == 4


def test_a_refit_that_lost_its_lease_publishes_nothing(site, fitter, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 3600)

    def stall():
        site.age_refits("31 seconds")
        assert site.call(refits.acquire, 200)

    fitter.meanwhile = stall
    with pytest.raises(lease.LeaseLost):
        site.refit()
    assert site.call(models.listing) == []
    assert site.sql(OUTCOMES) == [("abandoned",), ("running",)]


@pytest.mark.parametrize("committed", [False, True])
def test_a_fit_outlasts_an_outage_and_is_published_once(site, fitter, monkeypatch, committed):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 3600)

    def hang_up(connection):
        if committed:
            connection.connection.commit()
        connection.connection.driver_connection.close()

    fitter.meanwhile = lambda: event.listen(site.engine, "commit", hang_up, once=True)
    assert site.refit().version == site.active
    assert len(site.call(models.listing)) == 1
    assert site.sql(OUTCOMES) == [("published",)]


def test_the_heartbeat_renews_the_lease_and_a_stop_returns_it(empty_site, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.05)
    refit_id = empty_site.call(refits.acquire, 100)
    empty_site.age_refits("1 hour")
    with pytest.raises(KeyboardInterrupt), lease.Lease(empty_site.engine, refit_id) as held:
        held.report("Sampling", 0.5)
        wait_until(
            lambda: (row := empty_site.call(refits.running)) and row.stage == "Sampling", "a heartbeat"
        )
        raise KeyboardInterrupt
    assert empty_site.sql(OUTCOMES) == [("stopped",)]
    assert empty_site.call(refits.failures) == []
