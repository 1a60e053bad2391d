"""Ids, times and numbers, in each form that producers write them."""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from worker.events.event import SECOND
from worker.events.failures import Rejected, quote
from worker.events.limits import MAX_ID_BYTES

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST_TIME = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH) // _MICROSECOND
_FIRST_MILLISECONDS = 10**11  # March 1973 in milliseconds, but the year 5138 in seconds
_NUMBER = re.compile(r"[+-]?\d{1,20}(\.\d{0,20})?(E[+-]?\d{1,2})?", re.ASCII)
_ZONE = re.compile(r" ?(?:UTC|GMT|Z)$| (?=[+-]\d\d)")  # as BigQuery and Snowflake export it
_TIME_FORMS = "use ISO 8601, or seconds or milliseconds since 1970"


def optional_id(value: Any, name: str) -> str | None:
    """An id as text that Postgres can index. 123, 123.0 and "123" are one id."""
    if type(value) is not str:
        if value is None:
            return None
        value = _digits(value, name)
    if len(value) > MAX_ID_BYTES // 4 and len(value.encode()) > MAX_ID_BYTES:
        raise Rejected(f"{name} too long", f"{quote(value)} is over the limit of {MAX_ID_BYTES} bytes")
    if "\0" in value:
        raise Rejected(f"invalid {name}", f"{quote(value)} holds a NUL character")
    return value or None


def required_id(value: Any, name: str) -> str:
    text = optional_id(value, name)
    if text is None:
        raise Rejected(f"missing {name}")
    return text


def _digits(value: Any, name: str) -> str:
    if type(value) is int:
        return str(value)
    if type(value) is not float:
        raise Rejected(f"invalid {name}", f"{quote(value)} is neither text nor a number")
    if abs(value) >= 2**53:
        raise Rejected(f"invalid {name}", f"{value} has lost digits as a floating-point number: send text")
    return str(int(value) if value.is_integer() else value)


def optional_number(value: Any, name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if math.isinf(number) or type(value) is bool:
        raise Rejected(f"invalid {name}", f"{quote(value)} is not a number such as 1234.5")
    return None if math.isnan(number) else number


def instant(value: Any) -> int:
    """Microseconds since the epoch."""
    if value is None or value == "":
        raise Rejected("missing time")
    try:
        time = _from_text(value) if type(value) is str else _from_number(value)
    except (TypeError, ValueError, OverflowError):
        raise Rejected("invalid time", f"{quote(value)}: {_TIME_FORMS}") from None
    if not 0 <= time < _LAST_TIME:
        raise Rejected("invalid time", f"{quote(value)} is out of range: {_TIME_FORMS}")
    return time


def _from_text(text: str) -> int:
    if not (text[-1] == "Z" and text[10:11] == "T" and text[-2] != " "):
        text = _ZONE.sub("", text.strip().upper())
        if _NUMBER.fullmatch(text):  # first, since some runs of digits also pass for ISO 8601's basic format
            return _from_number(float(text))
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return from_datetime(moment)


def _from_number(number: Any) -> int:
    if type(number) not in (int, float):
        raise TypeError
    return round(number * (SECOND if number < _FIRST_MILLISECONDS else SECOND // 1000))


def from_datetime(moment: datetime) -> int:
    return (moment - EPOCH) // _MICROSECOND


def to_datetime(time: int) -> datetime:
    return EPOCH + time * _MICROSECOND


def time_text(time: int) -> str:
    return to_datetime(time).isoformat().replace("+00:00", "Z")
