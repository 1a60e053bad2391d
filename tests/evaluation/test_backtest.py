"""Whole back-tests, on sites that log different things, and the command."""

import io
import json
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from rich.console import Console

from tests.journeys.build import HOTELS, START, changed, hotels, page, purchase
from tests.store.site import native, records, sql, worker
from worker.cli import main
from worker.common.errors import SojournError
from worker.core.scoring.scorer import Scorer
from worker.events.event import DAY, SECOND, Kind
from worker.store import models, schema
from worker.store.database import connect
from worker.tools.evaluation import backtest as backtest_module
from worker.tools.evaluation import examples
from worker.tools.evaluation.backtest import Backtest, evaluate
from worker.tools.evaluation.replay import answer
from worker.tools.evaluation.result import Evaluation
from worker.tools.evaluation.tables import show

DOMAIN = hotels()


@pytest.fixture(scope="module")
def result(backtest, fitted):
    return backtest.judge({"sojourn": fitted})


def test_the_purchase_loss_is_that_of_the_first_forecasts_old_enough_to_judge(
    guests, backtest, fitted, result
):
    scorer, losses, young = Scorer(DOMAIN, fitted), [], 0
    for trace in (trace for events in guests for trace in scorer.trace(events)):
        if trace.journey.started_at > backtest.cut:
            seen = backtest.baselines.horizons.remaining.cdf(
                (backtest.end - trace.journey.started_at) / SECOND
            )
            chance = trace.scores[0].forecast.p_purchase * seen
            young += seen < 0.95
            losses += [-np.log(chance if trace.journey.purchase else 1 - chance)] * (seen >= 0.95)
    whole, new, returning = (result.find("purchase", "query", group) for group in ("all", "new", "returning"))
    assert young > 0
    assert whole.forecasts == len(losses) == new.forecasts + returning.forecasts
    assert whole.measures["log_loss"]["sojourn"].value == pytest.approx(np.mean(losses))
    assert sum(each.forecasts for each in whole.calibration["sojourn"]) == len(losses)


def test_the_learners_beat_the_rules_and_the_rules_beat_chance(result):
    found = result.find("choice", "any")
    loss = {name: figure.value for name, figure in found.measures["log_loss"].items()}
    assert max(loss["sojourn"], loss["logit"], loss["lightgbm"]) < loss["cheapest first"]
    assert max(loss["cheapest first"], loss["last clicked"]) < loss["displayed order"]
    assert found.measures["log_loss"]["displayed order"].difference_interval[0] > 0
    assert [(each.field, each.measure) for each in found.attributes] == [
        ("price", "rmse"),
        ("stars", "rmse"),
        ("brand", "hit_rate"),
    ]


def test_the_position_free_order_is_judged_and_owes_nothing_to_the_displayed_one(fitted, baselines, result):
    def forecast(offers):
        events = [page(0, "p", {"city": "Oslo"}, offers), purchase(9, "p", "h0")]
        found = answer(events, {"sojourn": Scorer(DOMAIN, fitted)}, baselines, 0, (START * SECOND + 99 * DAY))
        return next(each.chances for each in found if each.case.task == "choice")

    offers = [{"id": f"h{n}", "price": 90 + n, "stars": 1 + n % 5, "brand": "x"} for n in range(8)]
    forward, backward = forecast(offers), forecast(offers[::-1])
    assert forward["position-free"] == pytest.approx(backward["position-free"][::-1], rel=1e-4)
    assert forward["sojourn"] != pytest.approx(backward["sojourn"][::-1], rel=1e-4)
    neighbours = result.find("click", "any").measures["neighbours"]
    assert neighbours["displayed order"].value == 0.5 < neighbours["position-free"].interval[0]


def test_the_table_shows_the_figures(result):
    text = io.StringIO()
    show(result, Console(file=text, width=120, markup=False))
    after = text.getvalue().split("Offer bought, after the query")[1]
    line = next(line for line in after.splitlines() if line.startswith("lightgbm"))
    assert f"{result.find('choice', 'query').measures['ndcg']['lightgbm'].value:.3f}" in line


def test_forecasts_after_a_silence_are_those_of_the_sql_functions(guests, fitted, baselines, database_url):
    engine, expected, after_a_day, events = connect(database_url), {}, {}, []
    for history in guests[:15]:
        events += map(native, history)
        for each in answer(
            history, {"sojourn": Scorer(DOMAIN, fitted)}, baselines, 0, history[-1].time + 99 * DAY
        ):
            if each.case.task == "return" and not each.case.outcome:
                expected[each.journey_id] = each.chances["sojourn"][0]
            if each.case.stages[0] == "1 day":
                after_a_day[each.journey_id] = each.chances["sojourn"][0]
    with engine.begin() as connection:
        schema.migrate(connection)
        models.activate(connection, models.save(connection, fitted))
    worker(engine, DOMAIN).apply(records(events))
    statement = """SELECT journey_id, sojourn.p_return(journey_id, '7 days', last_event_at + '30 minutes')
                   FROM sojourn.journey_scores WHERE status <> 'purchased'"""
    stored = dict(sql(engine, statement))
    statement = """SELECT journey_id, sojourn.p_purchase(journey_id, last_event_at + '1 day')
                   FROM sojourn.journey_scores WHERE status <> 'purchased'"""
    to_come = dict(sql(engine, statement))
    engine.dispose()
    assert len(stored) > 10
    assert {name: after_a_day[name] for name in to_come} == pytest.approx(to_come, rel=1e-3)
    assert {name: expected[name] for name in stored} == pytest.approx(stored, rel=1e-4)


def without(kind):
    return lambda events: [event for event in events if event.kind is not kind]


def no_lists(events):
    return [changed(event, offers=[], listed=[]) for event in events]


SITES = {
    "no lists": (no_lists, {"purchase", "silence", "return"}, "Next click is not judged"),
    "no clicks": (
        without(Kind.CLICK),
        {"purchase", "silence", "choice", "return"},
        "No judged journey reaches 2 clicks",
    ),
    "no purchases": (without(Kind.PURCHASE), {"click", "return"}, "Offer bought is not judged"),
    "no returns": (
        lambda events: [e for e in events if e.time - events[0].time < 30 * SECOND],
        None,
        "Return is not judged",
    ),
}


@pytest.mark.parametrize(("change", "tasks", "note"), SITES.values(), ids=SITES)
def test_a_site_gets_the_measures_that_apply_and_a_word_on_the_rest(change, tasks, note, guests, plan):
    histories = [change(events) for events in guests] * (1 if tasks else 2)
    result = evaluate(histories, DOMAIN, replace(plan, lightgbm=False))
    assert {each.task for each in result.comparisons} == (tasks or {"purchase", "choice", "click"})
    assert any(note in each for each in result.notes)


def test_a_ready_model_sets_the_cut_and_limits_are_reported(guests, plan, fitted, result, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.setattr(examples, "MAX_BYTES", 200_000)
    again = evaluate(guests, DOMAIN, replace(plan, test_share=0.9, price_field="fare"), fitted)
    before, after = (each.find("choice", "query").measures["log_loss"] for each in (result, again))
    assert list(after) == ["sojourn", "position-free", "displayed order", "last clicked", "logit"]
    assert after["sojourn"] == before["sojourn"]
    for words in "'lightgbm' extra", "no number 'fare'", "to bound memory":
        assert any(words in note for note in again.notes)


def test_too_little_on_either_side_of_the_cut_is_refused(guests, plan):
    with pytest.raises(SojournError, match="no events"):
        Backtest([], DOMAIN, plan)
    with pytest.raises(SojournError, match="leaves one side empty"):
        Backtest(guests, DOMAIN, replace(plan, cut=1))
    with pytest.raises(SojournError, match=r"up to the cut.*at least 100 journeys"):
        evaluate(guests[:10], DOMAIN, plan)


def test_one_wrong_clock_does_not_make_young_forecasts_look_settled(guests, plan, backtest):
    stray = [page(9999 * 86_400, "p", {"city": "Oslo"}, customer="stray")]
    assert backtest_module._period([*guests, stray], plan)[1] == backtest.end


def test_it_says_before_fitting_that_nothing_can_be_judged(guests, plan, monkeypatch):
    monkeypatch.setattr(backtest_module, "fit", lambda *_, **__: pytest.fail("it fitted a model"))
    pages = [[event for event in no_lists(events)[:1] if event.kind is Kind.PAGE] for events in guests] * 2
    with pytest.raises(SojournError, match=r"(?s)Nothing after the cut.*Purchase is not judged"):
        evaluate(pages, DOMAIN, plan)


def test_the_verdict_comes_first_and_names_the_best_baseline(result):
    text = io.StringIO()
    show(result, Console(file=text, width=200, markup=False))
    assert text.getvalue().splitlines()[: len(result.verdict)] == result.verdict
    losses = {name: each.value for name, each in result.find("click", "any").measures["log_loss"].items()}
    ours, best = losses["sojourn"], min(losses.keys() - {"sojourn", "position-free"}, key=losses.get)
    line = next(line for line in result.verdict if line.startswith("Next click"))
    assert f"{best}. Log loss {ours:.3f} against {losses[best]:.3f}: {ours / losses[best] - 1:+.1%}" in line


def test_the_command_gives_the_same_from_a_file_and_from_the_database(guests, tmp_path, database_url):
    events, domain = tmp_path / "events.jsonl", tmp_path / "hotels.toml"
    events.write_text(
        "".join(json.dumps(native(event)) + "\n" for history in guests[:50] for event in history)
    )
    domain.write_text(HOTELS)

    def run(*arguments, url=database_url):
        env = {"SOJOURN_DATABASE_URL": url, "SOJOURN_DOMAIN": str(domain)}
        done = CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    run("migrate")
    run("import", events)
    flags = "--format", "json", "--effort", 0.01, "--threads", 1, "--no-lightgbm", "--cut", "2026-07-17"
    stored = msgspec.json.decode(run("evaluate", *flags), type=Evaluation)
    filed = msgspec.json.decode(run("evaluate", events, "--variants", *flags, url=None), type=Evaluation)
    assert stored.cut == "2026-07-17T00:00:00Z"
    for ours, theirs in zip(stored.comparisons, filed.comparisons, strict=True):
        for name, figure in ours.measures["log_loss"].items():
            assert figure.interval == pytest.approx(theirs.measures["log_loss"][name].interval)
    losses = filed.find("choice", "any").measures["log_loss"]
    assert len({losses[name].value for name in ("sojourn", "no-context", "no-clicks", "no-cookies")}) == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "Name a file"), (["--cut", "soon"], "2026-06-01"), (["--test-share", "nan"], "must be a number")],
)
def test_bad_arguments_get_a_remedy(arguments, words):
    done = CliRunner().invoke(main, ["evaluate", *arguments], env={"SOJOURN_DATABASE_URL": None})
    assert done.exit_code == 2
    assert words in done.stderr
