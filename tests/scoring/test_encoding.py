import numpy as np
import pytest

from model.scoring.script import BROWSED, PURCHASED, Script
from model.spec.dataset import LEAVE, NO_CLICK, SEARCH
from tests.journeys.build import click, guest, hotels, page, purchase
from worker.common.errors import SojournError
from worker.core.choices import Choices, Shown
from worker.core.encoding import Encoding, Field
from worker.core.journeys.history import data_end, follow
from worker.core.training.occasions import Occasions
from worker.core.training.survey import MAX_ATTRIBUTES, survey

LEGS = hotels("""
[legs]
second = "inbound"
whole = ["price"]
[journey]
considered = 2
[offer]
price = "log_gap"
hours = "number"
line = "category"
""")
PLAIN = Encoding(
    (),
    (
        Field("hours", "number", True),
        Field("line", "category", True, levels=("x", "y", "(other)")),
        Field("price", "log_gap", True, whole=True),
    ),
    ("outbound", "inbound"),
    (),
    True,
    True,
    True,
)


def offer(name, price, hours, line):
    return {"id": name, "price": price, "hours": hours, "line": line}


OUT = page(0, "out", None, [offer("a", 100, 1, "x"), offer("b", 110, None, "q"), offer("c", 150, 3, "y")])
BACK = page(9, "in", None, [offer("a", 150, 2, "y"), offer("b", 170, 4, None)], page_type="inbound")


def purchase_occasion(*events):
    """The attributes of the offers considered, and which was bought."""
    choices, fetch = Choices(LEGS, PLAIN), {event.key: event for event in events}.__getitem__
    shown, script, (*steps, last) = Shown(), Script(), follow(events, LEGS).transitions
    for step in steps:
        choices.browse(shown, step, fetch, script)
        script.turn(BROWSED, 0, step.journey.last_event_at)
    choices.end(shown, last, LEAVE, fetch, script)
    script.turn(PURCHASED, 0, last.journey.last_event_at)
    end = choices.occasions([script])[-1]
    return end.offers, end.outcome


def test_a_page_becomes_gaps_and_indicators():
    expected = [[1, 0, 0, 0], [0, 0, 1, np.log(11)], [3, 1, 0, np.log(51)]]
    np.testing.assert_allclose(PLAIN.expand(PLAIN.table(LEGS.read(OUT))), expected, rtol=1e-6)


def test_a_round_trip_is_one_product_priced_as_on_its_second_page():
    again = page(20, "again", None, OUT.offers)
    matrix, bought = purchase_occasion(OUT, click(1, "out", "c"), BACK, again, purchase(30, "in", "b"))
    assert len(matrix) == 5
    np.testing.assert_allclose(matrix[[3, bought]], [[5, 2, 0, np.log(51)], [7, 1, 0, np.log(71)]], rtol=1e-6)


def test_a_second_leg_keeps_the_first_leg_that_its_page_followed():
    events = OUT, click(1, "out", "c"), BACK, click(10, "out", "a"), purchase(30, "in", "b")
    matrix, bought = purchase_occasion(*events)
    assert matrix[bought, 0] == 3 + 4


def test_an_unlisted_purchase_is_a_considered_offer_else_the_last_click_else_a_blank():
    assert purchase_occasion(OUT, page(5, "empty", None, []), purchase(9, "empty", "b"))[1] == 1
    matrix, bought = purchase_occasion(OUT, purchase(9, "out"))
    assert bought == 2 and not matrix[2].any()
    assert purchase_occasion(OUT, click(1, "out", "a"), purchase(9, "out", "z"))[1] == 0


def test_going_back_to_a_list_that_was_passed_over_counts_both_choices():
    occasions = Occasions(LEGS, PLAIN, PLAIN.shape("full"), OUT.time + 10**8)
    occasions.add(follow([OUT, BACK, click(12, "out", "b")], LEGS))
    assert occasions.finish()[0].outcomes.tolist() == [SEARCH, 1, NO_CLICK]


def test_occasions_follow_the_pages():
    again = page(20, "again", None, OUT.offers)
    events = [OUT, click(2, "out", "c"), click(3, "out", "a"), BACK, again]
    for ending, now, last in (([], 21, -3), ([], 10**8, -2), ([purchase(21, "in", "b")], 21, -2)):
        occasions = Occasions(LEGS, PLAIN, PLAIN.shape("full"), OUT.time + now * 10**6)
        occasions.add(follow(events + ending, LEGS))
        data, _, _ = occasions.finish()
        assert data.outcomes.tolist() == [2, 0, -1, last]
        assert data.occasion_start.tolist() == [0, 2, 3, 4]
        assert data.seen_clicked[5:8].tolist() == [True, False, True]
        assert data.bought.tolist() == [4 if ending else -1]


def test_one_absurd_value_does_not_spoil_a_scale():
    histories = [guest(seed) for seed in range(60)]
    usual = survey(histories, hotels(), 0, None)
    histories[0][0].offers[0]["stars"] = 1e12
    assert survey(histories, hotels(), 0, None).scales == pytest.approx(usual.scales, rel=0.01)
    assert data_end(histories) == max(event.time for events in histories for event in events)


def test_many_levels_are_pooled_to_fit_the_limit():
    domain = hotels("[offer]\n" + "".join(f'f{n} = "category"\n' for n in range(10)))
    offers = [{"id": str(k)} | {f"f{n}": f"level{k}" for n in range(10)} for k in range(50)]
    encoding = survey([[page(0, "p", None, offers, str(n))] for n in range(100)], domain, 0, None)
    assert MAX_ATTRIBUTES - 10 < len(encoding.attributes) <= MAX_ATTRIBUTES
    assert "f0=(other)" in encoding.attributes


def test_well_known_levels_of_the_query_get_covariates_up_to_a_limit():
    domain = hotels('[query]\ncity = "category"\nroom = "category"')

    def covariates(queries):
        histories = [[page(0, "p", query, [], str(n))] for n, query in enumerate(queries)]
        return set(survey(histories, domain, 0, None).schema.covariates)

    cities = [{"city": f"c{n:02}"} for n in range(20) for _ in range(150 if n < 12 else 30)]
    assert covariates(cities) == {f"city=c{n:02}" for n in range(1, 12)}
    both = [{"city": f"c{n % 30}", "room": f"r{n % 25}"} for n in range(3_000)]
    assert len(covariates(both)) == 2 * 6 + 32
    assert sum(name.startswith("room") for name in covariates(both)) == 24  # the commoner levels come first


def test_too_little_data_and_the_wrong_domain_are_refused():
    with pytest.raises(SojournError, match="at least 100 journeys"):
        survey([guest(1)], hotels(), 0, None)
    with pytest.raises(SojournError, match="None of the fields"):
        survey([guest(seed) for seed in range(150)], hotels('[offer]\nrent = "number"'), 0, None)


def test_what_only_one_customer_typed_is_not_kept():
    regular = [
        page(n * 10**6, f"p{n}", {"city": "1 Elm Road"}, filters=["near my office"]) for n in range(50)
    ]
    encoding = survey([regular, *map(guest, range(60))], hotels(), 0, None)
    assert set(encoding.query[0].levels) == {"Oslo", "Lima", "Pune"}
    assert encoding.filters == ("pool",)
