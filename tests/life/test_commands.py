"""The commands, as an operator runs them."""

import json

import pytest
from click.testing import CliRunner

from tests.life.site import guests, spoiled
from tests.services.waiting import free_port
from worker.cli import main
from worker.common.cluster import Cluster
from worker.common.errors import SojournError
from worker.store import offsets, refits


def test_refits_with_the_real_sampler_repeat_whatever_the_threads(run, site):
    assert "Model 1 is live" in run("refit", "--if-due", "--effort", 0.05, "--threads", 1)
    scores = """SELECT journey_id, p_purchase_at_last_event FROM sojourn.journey_scores
                WHERE p_purchase_at_last_event > 0 ORDER BY 1"""
    first = site.sql(scores)
    assert [(len(first),)] == site.sql("SELECT count(*) FROM sojourn.journey_scores")
    assert run("refit", "--if-due") == "No refit is due.\n"
    assert "Model 2 is live" in run("refit", "--cold", "--effort", 0.05, "--threads", 2)
    run("rescore", "--all")
    assert site.sql(scores) == first


def test_a_marked_refit_is_done_once(run, site, fitter):
    run("refit")
    site.call(refits.mark, "a worker says so")
    assert "Due: a worker says so" in run("status")
    assert "Model 2 is live" in run("refit", "--if-due")
    assert "No refit is due" in run("refit", "--if-due")


def test_rescoring_that_was_left_unfinished_is_taken_up(run, site, fitter):
    site.refit()
    assert "Rescoring is unfinished" in run("status")
    site.age_refits("61 seconds")
    assert run("refit", "--if-due") == "No refit is due.\nRescored 60 customers.\n"


def test_the_privacy_mode_can_be_chosen_before_there_is_data(run, empty_site, fitter):
    assert "needs 100 journeys" in run("refit", "--variant", "no-cookies", code=1)
    empty_site.load(guests(range(60)))
    assert "variant no-cookies" in run("refit", "--if-due")


def test_listing_activating_and_rolling_back(run, site, fitter, model):
    assert "no models yet" in run("models")
    run("refit")
    fitter.model = spoiled(model)
    assert "did not go live" in run("refit")
    _, refused, live = run("models").splitlines()
    assert refused.split()[:2] == ["2", "refused"]
    assert "log loss" in refused
    assert live.split()[:2] == ["1", "active"]
    assert "Model 2 is live" in run("models", "activate", 2)
    assert (2,) in site.sql("SELECT model_version FROM sojourn.journey_scores")
    assert "Model 1 is live" in run("models", "rollback")
    assert site.sql("SELECT DISTINCT model_version FROM sojourn.journey_scores") == [(1,)]
    listed = json.loads(run("models", "list", "--format", "json"))
    assert [(each["model_version"], each["active"]) for each in listed] == [(2, False), (1, True)]
    assert "not stored" in run("models", "activate", 9, code=1)


@pytest.mark.parametrize("command", ["models activate 1", "models rollback", "report"])
def test_a_pass_over_customers_keeps_to_the_cores_given(command, run, site, model, tmp_path, monkeypatch):
    allowed, map_ = [], Cluster.map

    def counting(cluster, *arguments):
        allowed.append(cluster.processes)
        return map_(cluster, *arguments)

    site.publish(model)
    site.publish(model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cluster, "map", counting)
    run(*command.split(), "--threads", 37)
    assert set(allowed) == {37}


def test_status_says_why_there_is_no_model_at_each_step(run, empty_site, fitter):
    site = empty_site
    assert "needs 100 journeys, and there are 0" in run("status")
    orphan = {"type": "click", "event_id": 1, "customer_id": 1, "time": 1e9, "page_id": 1, "offer_id": 1}
    site.load([*guests(range(60)), orphan, orphan | {"time": "noon"}])
    words = run("status")
    assert "no refit has made one" in words
    assert "invalid time (1)" in words
    assert "1 clicks or purchases wait" in words
    assert "Set SOJOURN_KAFKA_BOOTSTRAP_SERVERS" in words

    def look_and_fail():
        raise SojournError(run("status", "--format", "json"))

    fitter.meanwhile = look_and_fail
    with pytest.raises(SojournError, match="being fitted now"):
        site.refit()
    assert "The last refit failed" in json.loads(run("status", "--format", "json"))["no_model_reason"]
    fitter.meanwhile = lambda: None
    run("refit")
    facts = json.loads(run("status", "--format", "json"))
    assert (facts["model"]["model_version"], facts["customers_behind"], facts["orphans"]) == (1, 0, 1)
    site.corrupt(1)
    assert "Model 1 cannot be read" in run("status")


def test_an_unforeseen_failure_has_a_traceback_only_on_request(empty_site, monkeypatch):
    monkeypatch.setattr("worker.services.status.facts.gather", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["status"], env=empty_site.env, catch_exceptions=False)
    assert result.exit_code == 1 and "Unforeseen ZeroDivisionError" in result.stderr
    with pytest.raises(ZeroDivisionError):
        CliRunner().invoke(
            main, ["status"], env=empty_site.env | {"SOJOURN_DEBUG": "1"}, catch_exceptions=False
        )


def test_status_explains_another_domain(run, site):
    assert "differs from it" in run("status", "--domain", "flights")


def test_status_answers_without_the_brokers(run, monkeypatch):
    monkeypatch.setattr("worker.services.status.facts._KAFKA_SECONDS", 0.2)
    words = run("status", "--bootstrap-servers", f"127.0.0.1:{free_port()}")
    assert "does not answer" in words
    assert "0 events" in words


def test_status_counts_the_lag_from_the_stored_offsets(run, empty_site, kafka, topic):
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": kafka})
    for partition in (0, 0, 0, 0, 1):
        producer.produce(topic, b"{}", partition=partition)
    assert producer.flush(60) == 0
    empty_site.call(offsets.begin, topic, "", {0: range(3, 4)})
    assert "2 records" in run("status", "--bootstrap-servers", kafka, "--topic", topic)
