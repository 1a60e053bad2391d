from dataclasses import replace

import numpy as np
import pytest

from model.spec.draws import Draws
from worker.common.errors import SojournError
from worker.core.encoding import Encoding, Field
from worker.core.training.descriptions import describe
from worker.domain.file import parse

FIELDS = """
query = { with_children = "binary", nights = "positive" }
offer = { brand = "category", price = "log_gap" }
"""
WORDS = """
[words]
journeys = "stays"
query.with_children = { true = "family {journeys}", false = "" }
query.nights = { low = "short {journeys}", high = "of about {value} nights" }
offer = { price = "the rate", brand = { y = "Ymir hotels" } }
"""
ENCODING = Encoding(
    (Field("with_children", "binary", True), Field("nights", "positive", True, mean=3.0)),
    (Field("brand", "category", True, levels=("x", "y")), Field("price", "log_gap", True)),
    ("",),
    (),
    True,
    True,
    True,
)


def draws(children, price):
    shape = ENCODING.shape("full")
    theta = np.zeros((1, 2, shape.size))
    theta[0, :, 0], theta[0, :, 1] = (1, -1), price
    query = np.array([[[1 - children, children, 0.4], [0.95, 0.05, 2.0]]])
    empty = np.empty(0)
    return Draws(shape, np.array([7, 3]), np.full((1, 2), 0.5), theta, query, *[empty] * 6)


def named(found, words="", previous=(), encoding=ENCODING):
    return describe(found, encoding, parse(FIELDS + words, "shop").words, list(previous))


def test_without_words_contexts_are_told_by_their_fields_in_real_units():
    families, others = named(draws(0.9, (-3, -1)))
    assert (families.id, families.share) == (7, 0.5)
    assert families.name == "With children, high nights (about 7.5)"
    assert set(families.traits) == {"keener on brand: y", "more sensitive to price"}
    assert others.description.startswith("Not with children, low nights (about 1.5); less ")


def test_a_real_field_is_rounded_to_suit_its_spread():
    budget = Field("budget", "real", True, centre=3.0098, scale=3.0)
    found = draws(0.9, (-3, -1))
    found.query[0, :, 2] = -1, 1
    low, high = named(found, encoding=replace(ENCODING, query=(ENCODING.query[0], budget)))
    assert "low budget (about 0)" in low.name.lower()
    assert "high budget (about 6)" in high.name.lower()


def test_a_domains_words_make_a_phrase_and_leave_its_fingerprint():
    families, others = named(draws(0.9, (-3, -1)), WORDS)
    assert (families.name, others.name) == ("Family stays of about 7.5 nights", "Short stays")
    assert set(families.traits) == {"keener on Ymir hotels", "more sensitive to the rate"}
    conditional = WORDS.replace("{ low =", '{ only_if = "with_children", low =')
    assert ["stays" in each.name for each in named(draws(0.9, (-3, -1)), conditional)] == [True, False]
    assert parse(FIELDS + WORDS, "shop").fingerprint == parse(FIELDS, "shop").fingerprint


@pytest.mark.parametrize(
    "words, problem",
    [
        ("[words.query]\nnight = 'x'", "Did you mean 'nights'"),
        ("[words.query]\nnights = { lo = 'x' }", "Did you mean 'low'"),
        ("[words.offer]\nprice = { low = 'x' }", "one name"),
        ("[words]\njourney = 'x'", "Did you mean 'journeys'"),
    ],
)
def test_mistaken_words_are_refused(words, problem):
    with pytest.raises(SojournError, match=problem):
        parse(FIELDS + words, "shop")


def test_no_two_names_are_alike():
    same_searches = draws(0.05, (-3, -1))
    same_searches.query[0, 0] = same_searches.query[0, 1]
    assert all("sensitive to price" in each.name for each in named(same_searches))
    same_searches.theta[0, 0] = same_searches.theta[0, 1]
    assert [each.name for each in named(same_searches)] == ["Typical journeys (7)", "Typical journeys (3)"]


def test_a_description_stays_while_it_is_roughly_true():
    first = named(draws(0.9, (-3, -1)))
    drifted = draws(0.8, (-2.2, -1.8))
    assert named(drifted) != first
    assert named(drifted, previous=first) == first
    assert "less sensitive to price" in named(draws(0.9, (-1, -3)), previous=first)[0].traits
    assert named(replace(drifted, context_ids=np.array([8, 9])), previous=first)[0].traits != first[0].traits


def test_control_characters_do_not_reach_a_description():
    brand = Field("brand", "category", True, levels=("x", "\x1b[2Jy\r\n\u202ez"))
    families, _ = named(draws(0.9, (-3, -1)), encoding=replace(ENCODING, offer=(brand, ENCODING.offer[1])))
    assert "[2Jy" in families.description
    assert families.description.isprintable()
