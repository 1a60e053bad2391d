"""An event, once decoded and checked."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import msgspec

from worker.domain.page import Page
from worker.events.offers import Columns

SECOND = 1_000_000
DAY = 86_400 * SECOND

EventKey = tuple[str, str]
"""The customer id that an event was sent under, and its event id."""
Order = tuple[int, int, str, str]


class Kind(IntEnum):
    """Events of one instant are ordered by these values."""

    IDENTIFY = 0
    PAGE = 1
    CLICK = 2
    PURCHASE = 3


class Event(msgspec.Struct, gc=False):
    """Ids are text that Postgres can store. The values in `query` and `offers` are as they were sent."""

    kind: Kind
    event_id: str
    customer_id: str
    time: int  # microseconds since the epoch
    page_id: str | None = None  # always set on a page
    query: dict[str, Any] | None = None
    offers: list[dict[str, Any]] = []  # in displayed order, each id once
    listed: list[str] = []  # their ids: read them through `offer_ids`
    page_type: str | None = None
    filters: list[str] = []
    discount: float | None = None
    offer_id: str | None = None
    order_id: str | None = None
    revenue: float | None = None
    previous_id: str | None = None
    inferred: bool = False  # made from a table's row, under an id that its producer never gave it
    selected: dict[str, Sequence[Any]] | None = None  # in place of `offers`, if decoded for a `Selection`
    page: Page | None = None  # the domain's reading, where it is kept

    @property
    def columns(self) -> dict[str, Sequence[Any]]:
        return self.selected or Columns(self.offers)

    def condense(self, page: Page) -> None:
        """Keep the domain's reading of this page in place of its query and offers."""
        self.page, self.query, self.offers, self.listed, self.selected = page, None, [], [], None

    @property
    def offer_ids(self) -> list[str]:
        return self.page.offer_ids if self.page else self.listed

    @property
    def key(self) -> EventKey:
        return self.customer_id, self.event_id

    @property
    def order(self) -> Order:
        return self.time, self.kind, self.event_id, self.customer_id
