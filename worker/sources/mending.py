"""Corrections to an event that has just arrived.

They are written into the JSON that is stored. The decoder cannot make them, because it must read what is
stored already as it always has.
"""

import re
import time
from typing import Any, assert_never

import msgspec

from worker.events.documents import OBJECT, parse, structured
from worker.events.event import DAY, SECOND, Action, Click, Event, Identify, PageView, Purchase, Refund
from worker.events.failures import Rejected, quote
from worker.events.fields import exported_id, listed, time_text
from worker.events.missing import MISSING_IDS, MISSING_OFFERS
from worker.events.native import decode
from worker.events.offers import Selection
from worker.events.written_times import spelled_out

_EARLIEST_LIKELY = 7 * 365 * DAY  # 202605041800, as milliseconds, is in 1976
_REFERENCES = ("page_id", "offer_id", "order_id", "previous_id")
_FROM_A_NUMBER = re.compile(r"(?:\.0+|[eE]\+\d\d|\.\d+E\d\d?)$", re.MULTILINE)


def accept(event: Event, body: bytes, selection: Selection | None, mapped: bool) -> tuple[Event, bytes]:
    """The event and its body, mended if they need it. A mapped id may have been through a numeric column."""
    latest = time.time() * SECOND + DAY
    if not _EARLIEST_LIKELY < event.time <= latest or _is_doubtful(event, mapped):
        fields = parse(body, OBJECT)
        try:
            mended = _mended(fields, mapped)
        except Rejected as rejected:
            rejected.customer_id = event.customer_id
            raise
        if mended != fields:
            event = decode(body := msgspec.json.encode(mended), selection)
        if event.time > latest:
            detail = f"{time_text(event.time)} is more than a day ahead of this machine's clock"
            raise Rejected("time in the future", detail, event.customer_id)
    return event, body


def _is_doubtful(event: Event, mapped: bool) -> bool:
    """A quick look, since nearly every event is sound."""
    ids: list[Any] = [event.customer_id, event.event_id]
    match event:
        case Action() | Click():
            ids += filter(None, (event.page_id, event.offer_id))
        case PageView():
            if event.filters and event.filters[0][0] in "[{":
                return True
            ids += event.page_id, *event.listed
        case Purchase():
            ids += filter(None, (event.page_id, event.order_id, *event.offer_ids))
        case Refund():
            ids.append(event.order_id)
        case Identify():
            ids.append(event.previous_id)
        case _:
            assert_never(event)
    if not MISSING_IDS.isdisjoint(ids):
        return True
    return mapped and ("." in (text := "\n".join(ids)) or "+" in text) and bool(_FROM_A_NUMBER.search(text))


def _mended(sent: dict[str, Any], mapped: bool) -> dict[str, Any]:
    def mend_id(value: Any, name: str, words: frozenset[str] = MISSING_OFFERS) -> Any:
        if type(value) is not str:
            return value
        return None if value in words else exported_id(value, name) if mapped else value

    def mend_offer(offer: Any) -> Any:
        if type(offer) is dict:
            return offer | {"id": mend_id(offer.get("id"), "id in offers")}
        return mend_id(offer, "id in offers")

    fields, kind = dict(sent), sent["type"].strip().lower()
    for name in ("customer_id", "event_id"):
        # A sign-in with a placeholder on either side is kept, and links nobody.
        kept = kind == "identify" and name == "customer_id"
        fields[name] = mend_id(sent[name], name, frozenset() if kept else MISSING_IDS)
        if fields[name] is None:
            raise Rejected(f"placeholder {name}", f"{quote(sent[name])} stands for a missing value")
    words = {"page_id": MISSING_IDS, "order_id": MISSING_IDS, "offer_id": MISSING_OFFERS}
    for name in sent.keys() & _REFERENCES:
        fields[name] = mend_id(sent[name], name, words.get(name, frozenset()))
    fields["time"] = spelled_out(str(sent["time"]).strip().removesuffix(".0")) or sent["time"]
    if kind == "page":
        fields["page_id"] = fields["event_id"] if fields["page_id"] is None else fields["page_id"]
        if type(offers := structured(sent.get("offers"))) is list:
            fields["offers"] = list(map(mend_offer, offers))
        if "filters" in sent:
            fields["filters"] = listed(sent["filters"])
    elif type(offer_ids := listed(sent.get("offer_ids"))) is list:
        fields["offer_ids"] = [mend_id(each, "offer_id") for each in offer_ids]
    return fields
