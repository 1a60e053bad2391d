"""A domain file's words for its fields. They change no score, so they are no part of its fingerprint."""

import math
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from worker.common.errors import SojournError
from worker.common.spelling import check_keys, label, printable

Text = Annotated[str, Meta(max_length=100)]
Entry = Text | dict[str, Text]
"""What to call a field, or else a phrase for some of its values."""

NOUN, VALUE, EXP = "{journeys}", "{value}", "{exp}"
"""In a phrase: the word for journeys, a number's typical value, and e to that power."""
ONLY_IF = "only_if"
"""For a number: a binary field that must be mostly true in a context for the number to be worth a mention."""
_OF_NUMBERS = "low", "high", ONLY_IF
_KEYS = {"binary": ("true", "false"), "real": _OF_NUMBERS, "positive": _OF_NUMBERS}


class Words(Struct, frozen=True):
    journeys: Annotated[str, Meta(min_length=1, max_length=100)] = "journeys"
    query: dict[str, Entry] = {}
    offer: dict[str, Entry] = {}

    def check(self, query: Mapping[str, str], offer: Mapping[str, str], where: str) -> None:
        """Given the kind of each field. Raises SojournError."""
        for table, entries, kinds in (("query", self.query, query), ("offer", self.offer, offer)):
            check_keys(entries, kinds, f"[words.{table}] of {where}, which holds fields of [{table}]")
            for field, entry in entries.items():
                if isinstance(entry, str) or kinds[field] == "category":
                    continue
                if table == "offer":
                    raise SojournError(
                        f"Give {field!r} one name in [words.offer] of {where}: it has no levels."
                    )
                check_keys(entry, _KEYS[kinds[field]], f"the words for {field!r} in {where}")
                if ONLY_IF in entry:
                    flags = [name for name, kind in query.items() if kind == "binary"]
                    check_keys([entry[ONLY_IF]], flags, f"'{ONLY_IF}' of {where}, which names a binary field")

    def phrase(self, field: str, key: str) -> str | None:
        """For a query field's level, or its "true", "false", "low" or "high". Empty if it is to go unsaid."""
        entry = self.query.get(field)
        if isinstance(entry, dict):
            return printable(entry[key]) if key in entry else None
        return "" if entry == "" else None

    def query_field(self, field: str) -> str:
        return _called(self.query.get(field), field)

    def offer_field(self, field: str) -> str:
        return _called(self.offer.get(field), field)

    def offer_level(self, field: str, level: str) -> str:
        entry = self.offer.get(field)
        own = entry.get(level) if isinstance(entry, dict) else None
        return printable(own) if own else f"{self.offer_field(field)}: {label(level)}"


def roughly(value: float, spread: float | None = None) -> str:
    """For `VALUE`: to the largest power of ten within a fifth of the field's standard deviation.

    Without a spread, to two significant figures, which suits an amount that varies by factors.
    """
    if spread is None:
        return f"{float(f'{value:.2g}'):z,.10g}"
    return f"{round(value, -math.floor(math.log10(spread / 5))):z,.10g}"


def _called(entry: Entry | None, field: str) -> str:
    return printable(entry) if entry and isinstance(entry, str) else label(field)
