"""Airports and multi-airport cities by IATA code, from the airportsdata package."""

from functools import cache
from math import asin, cos, radians, sin, sqrt
from statistics import fmean
from typing import Any, NamedTuple

import airportsdata

from worker.domain.memo import Memo
from worker.domain.values import identity

KM_PER_MILE = 1.609344
EARTH_RADIUS_KM = 6371.0


class Place(NamedTuple):
    kind: str  # "airport", "city", or "both" where a city shares its code with one of its airports
    latitude: float
    longitude: float
    country: str
    zone: str
    international: bool


# The data has no such flag. Most international airports say so in their name; these large ones do not.
_INTERNATIONAL = frozenset(
    "AMS ARN BCN BRU CPH DTW DUB DUS EDI FRA GVA HAM HEL IAH LGW LHR LIS LTN MAN MUC MXP NCE OPO "  # noqa: SIM905
    "ORY OSL PRG STN VIE WAW ZRH".split()
)


@cache
def places() -> dict[str, Place]:
    """A city lies at the mean position of its airports."""
    found = {
        code: Place(
            "airport",
            airport["lat"],
            airport["lon"],
            airport["country"],
            airport["tz"],
            "International" in airport["name"] or code in _INTERNATIONAL,
        )
        for code, airport in airportsdata.load("IATA").items()
    }
    for code, city in airportsdata.load_iata_macs().items():
        members = [found[member] for member in city["airports"]]
        if code in city["airports"]:
            found[code] = found[code]._replace(kind="both")
        elif code not in found:
            found[code] = members[0]._replace(
                kind="city",
                latitude=fmean(member.latitude for member in members),
                longitude=fmean(member.longitude for member in members),
                international=any(member.international for member in members),
            )
    return found


def _code(value: Any) -> str | None:
    text = identity(value)
    return text and text.upper()


code = Memo(_code)


def kilometres(a: Place, b: Place) -> float:
    """The great-circle distance, by the haversine formula."""
    north, east = radians(b.latitude - a.latitude), radians(b.longitude - a.longitude)
    haversine = sin(north / 2) ** 2 + cos(radians(a.latitude)) * cos(radians(b.latitude)) * sin(east / 2) ** 2
    return 2 * EARTH_RADIUS_KM * asin(min(1.0, sqrt(haversine)))


def within_miles(a: str, b: str, miles: float) -> bool:
    """False where either code is unknown."""
    first, second = places().get(a), places().get(b)
    return first is not None and second is not None and kilometres(first, second) <= miles * KM_PER_MILE
