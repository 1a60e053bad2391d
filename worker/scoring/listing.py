"""A page's offers, encoded for one model."""

import msgspec

from model.considered import Listed
from worker.domain.page import Page, pack_ids, unpack_ids
from worker.encoding import Encoding
from worker.events.event import Event, EventKey


class Listing(msgspec.Struct, array_like=True, gc=False):
    key: EventKey
    page_id: str | None
    ids: bytes  # as on a `Page`
    size: int
    listed: Listed

    @classmethod
    def of(cls, event: Event, page: Page, encoding: Encoding) -> "Listing":
        listed = encoding.read(page), encoding.page_type(page.page_type), page.second_leg, event.time
        return cls(event.key, event.page_id, page.ids, page.size, listed)

    @property
    def second_leg(self) -> bool:
        _, _, second_leg, _ = self.listed
        return second_leg

    @property
    def offer_ids(self) -> list[str]:
        return unpack_ids(self.ids)


def offer_named(event: Event) -> bytes:
    """The offer clicked or bought, as kernels take it."""
    return b"" if event.offer_id is None else pack_ids([event.offer_id])
