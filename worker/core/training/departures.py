"""Where each context's searches and tastes depart from the population's, with words for each departure."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from model.spec.arrays import Doubles
from model.spec.draws import Draws
from worker.common.spelling import label
from worker.core.encoding import OTHER, Encoding, Field
from worker.domain.kinds import NUMERIC
from worker.domain.words import EXP, ONLY_IF, VALUE, Words, roughly


class Departure(NamedTuple):
    """One way for a context to stand out. Its `strengths` and `phrases` have an entry for each context."""

    key: str  # the same at every refit, whatever the words and amounts
    field: str
    strengths: Doubles  # in standard deviations of the query, or in units of utility
    phrases: list[str]
    worded: bool = False  # by the domain, so that it can follow the word for journeys
    usual: bool = True  # it holds for most of the context's journeys


def of_searches(draws: Draws, encoding: Encoding, words: Words) -> Iterator[Departure]:
    shares = draws.weights.mean(axis=0)
    starts = zip(encoding.variables, draws.shape.query_starts, strict=False)
    parameters = {field: draws.query[:, :, start:] for field, start in starts}
    mostly = {
        field.name: own[:, :, 1].mean(axis=0) >= 0.5
        for field, own in parameters.items()
        if field.kind == "binary"
    }
    for field, own in parameters.items():
        applies = mostly.get(words.phrase(field.name, ONLY_IF) or "", True)
        for each in (_of_number if field.kind in NUMERIC else _of_levels)(field, own, shares, words):
            if all(each.phrases):
                yield each._replace(strengths=each.strengths * applies)


def _of_number(field: Field, parameters: Doubles, shares: Doubles, words: Words) -> Iterator[Departure]:
    own = parameters[:, :, 0]  # a standardised mean, or a rate
    levels = own if field.kind == "real" else -np.log(own)
    level = np.median(levels, axis=0)
    values = field.centre + field.scale * level if field.kind == "real" else field.mean * np.exp(level)
    spread = field.scale if field.kind == "real" else None
    sure = _beyond_doubt(levels - shares @ level)
    for key, sign in (("high", 1), ("low", -1)):
        given = words.phrase(field.name, key)
        phrase = f"{key} {words.query_field(field.name)} (about {VALUE})" if given is None else given
        phrases = [
            phrase.replace(VALUE, roughly(value, spread)).replace(EXP, roughly(math.exp(min(value, 700))))
            for value in values.tolist()
        ]
        yield Departure(f"{key} {field.name}", field.name, sign * sure, phrases, bool(given))


def _of_levels(field: Field, parameters: Doubles, shares: Doubles, words: Words) -> Iterator[Departure]:
    name = words.query_field(field.name)
    plain = {
        level: f"{'a rare ' + name if level == OTHER else name + ': ' + label(level)}"
        for level in field.levels
    }
    plain = plain or {"false": f"not {name}", "true": name}
    for (level, otherwise), own in zip(plain.items(), np.median(parameters, axis=0).T, strict=False):
        given, key, overall = words.phrase(field.name, level), f"{field.name}={level}", shares @ own
        phrase, lift = (
            otherwise if given is None else given,
            (own - overall) / np.sqrt(overall * (1 - overall) + 1e-3),
        )
        yield Departure(key, field.name, lift * (own >= 0.5), [phrase] * len(own), bool(given))
        often = [phrase and f"often {phrase}"] * len(own)
        yield Departure(f"often {key}", field.name, lift * (own < 0.5), often, usual=False)


def of_tastes(draws: Draws, encoding: Encoding, words: Words) -> Iterator[Departure]:
    personal = draws.theta[:, :, : draws.shape.personal]
    sure = _beyond_doubt(personal - np.einsum("sc,sck->sk", draws.weights, personal)[:, None])
    overall = draws.weights.mean(axis=0) @ personal.mean(axis=0)

    def both(key: str, strengths: Doubles, more: str, less: str) -> Iterator[Departure]:
        yield Departure(f"more {key}", key, strengths, [more] * len(strengths))
        yield Departure(f"less {key}", key, -strengths, [less] * len(strengths))

    for field in encoding.offer:
        name = words.offer_field(field.name)
        for attribute, level in zip(field.attributes, field.levels[1:] or [""], strict=False):
            index = encoding.attributes.index(attribute)
            if field.kind in NUMERIC:
                toward = sure[:, index] * np.sign(overall[index])
                yield from both(attribute, toward, f"more sensitive to {name}", f"less sensitive to {name}")
            else:
                what = words.offer_level(field.name, level) if field.levels else name
                yield from both(attribute, sure[:, index], f"keener on {what}", f"less keen on {what}")
    if draws.shape.purchases:
        yield from both("", sure[:, -1], "readier to buy", "less ready to buy")


def _beyond_doubt(gaps: Doubles) -> Doubles:
    """The part of the draws' mean that lies beyond their standard deviation."""
    mean = gaps.mean(axis=0)
    return np.sign(mean) * np.maximum(np.abs(mean) - gaps.std(axis=0), 0)
