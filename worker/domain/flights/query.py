"""The query variables of the journey paper's Table 1."""

from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from math import log
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from worker.domain.airports import Place, code, kilometres, places
from worker.domain.values import binary, day, number


def _countries(codes: str) -> frozenset[str]:
    return frozenset(codes.split())


_EU = _countries("AT BE BG CY CZ DE DK EE ES FI FR GR HR HU IE IT LT LU LV MT NL PL PT RO SE SI SK")
_SOUTH_AMERICA = _countries("AR BO BR CL CO EC FK GF GY PE PY SR UY VE")
# Time zones name the continent, except on islands.
_ISLANDS = {
    "Europe": _countries("CY ES FO IS NO PT"),
    "Africa": _countries("CV KM MG MU RE SC SH YT"),
    "Asia": _countries("MV"),
    "America": _countries("BM US"),
}


def add_variables(query: dict[str, Any], time: str) -> None:
    """The time of the search is taken at the origin, or in UTC where that is unknown.

    What the query states under "variables" takes the place of what is derived.
    """
    get = query.get
    route, zone = _route(code.one(get("origin")), code.one(get("destination")))
    depart = day.one(get("depart"))
    adults = number(get("adults"))
    local = datetime.fromisoformat(time).astimezone(zone)
    query.update(route)
    query.update(_dates(depart, day.one(get("return"))))
    query["several_adults"] = None if adults is None else adults > 1
    query["with_children"] = bool(binary.one(get("children")) or binary.one(get("infants")))
    query["weekend_search"] = local.weekday() >= 5
    query["work_hours"] = 9 <= local.hour < 17
    query["days_ahead"] = None if depart is None else depart - local.toordinal()
    if isinstance(stated := get("variables"), dict):
        query.update(stated)


@lru_cache(maxsize=20_000)
def _route(origin: str | None, destination: str | None) -> tuple[dict[str, Any], tzinfo]:
    start, end = places().get(origin or ""), places().get(destination or "")
    variables: dict[str, Any] = dict.fromkeys(
        ("origin_type", "international_airport", "log_distance", "domestic", "market")
    )
    if start is None:
        return variables, UTC
    variables.update(origin_type=start.kind, international_airport=start.international)
    if end is not None:
        variables.update(
            log_distance=log(max(kilometres(start, end), 1.0)),
            domestic=is_domestic(start, end),
            market=market(start, end),
        )
    try:
        return variables, ZoneInfo(start.zone)
    except ZoneInfoNotFoundError:  # airportsdata can be newer than the system's time zones
        return variables, UTC


def is_domestic(a: Place, b: Place) -> bool:
    """As in the paper, flights within the EU and between the US and Canada count."""
    countries = {a.country, b.country}
    return len(countries) == 1 or countries == {"US", "CA"} or countries <= _EU


def market(a: Place, b: Place) -> str:
    if a.country == b.country == "US":
        return "us_domestic"
    if "US" in (a.country, b.country):
        return "us_north_america" if _continent(a) == _continent(b) else "us_overseas"
    return "within_continent" if _continent(a) == _continent(b) else "across_continents"


def _continent(place: Place) -> str:
    if place.country in _SOUTH_AMERICA:
        return "South America"
    for continent, countries in _ISLANDS.items():
        if place.country in countries:
            return continent
    region = place.zone.partition("/")[0]
    return "Australia" if region in ("Pacific", "Indian") else region


@lru_cache(maxsize=20_000)
def _dates(depart: int | None, back: int | None) -> dict[str, Any]:
    """A one-way trip's stay is its day of travel."""
    variables: dict[str, Any] = dict.fromkeys(("nights", "summer", "holiday", "weekend_stay"))
    variables["roundtrip"] = back is not None
    if depart is None:
        return variables
    first = date.fromordinal(depart)
    last = max(depart, back or depart)
    variables.update(
        nights=None if back is None else back - depart,
        summer=(6, 30) <= (first.month, first.day) <= (9, 4),
        holiday=any(depart <= holiday <= last for holiday in holidays(first.year)),
        weekend_stay=first.weekday() + last - depart >= 5,
    )
    return variables


def holidays(year: int) -> tuple[int, ...]:
    """The ordinals of New Year's Day, US Thanksgiving, Christmas Day and New Year's Eve."""
    november = date(year, 11, 22)
    thanksgiving = november.toordinal() + (3 - november.weekday()) % 7
    christmas = date(year, 12, 25).toordinal()
    return date(year, 1, 1).toordinal(), thanksgiving, christmas, christmas + 6
