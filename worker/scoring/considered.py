"""A journey's considered set: the top of each list, and every offer clicked or bought."""

import msgspec
import numpy as np

from model import design, names
from model.arrays import Flags, Integers, Singles
from model.names import Click
from model.scoring.kernels import Listed
from worker.domain.page import Page, pack_ids, unpack_ids
from worker.encoding import Encoding
from worker.events.event import Event, EventKey
from worker.journeys.history import position

MAX_CONSIDERED = 400
"""Once the set is this large, only clicks and the purchase add to it."""
_MAX_CLICKS, _MAX_PARTNERS = 128, 64
NO_NAMES = np.empty(0, np.int64)
_NO_CLICKS = np.empty((0, len(Click)), np.int64)


class Listing(msgspec.Struct, array_like=True, gc=False):
    """A page's offers, encoded."""

    key: EventKey
    page_id: str | None
    page_type: int
    second_leg: bool
    ids: bytes  # as on a `Page`
    names: Integers
    table: Singles

    @classmethod
    def of(cls, event: Event, page: Page, encoding: Encoding) -> "Listing":
        page_type = encoding.page_type(page.page_type)
        return cls(event.key, event.page_id, page_type, page.second_leg, page.ids, *encoding.read(page))

    @property
    def offer_ids(self) -> list[str]:
        return unpack_ids(self.ids)

    @property
    def listed(self) -> Listed:
        return self.table, self.names, self.page_type, self.second_leg


def name_of(offer_id: str) -> int:
    name = np.empty(1, np.int64)
    names.digest(pack_ids([offer_id]), name)
    return name.item()


class Considered(msgspec.Struct, array_like=True, gc=False):
    """An offer counts once, as last shown. A second leg counts once for each first leg that it completes."""

    table: Singles
    names: Integers  # of the table's rows, by `design.merge`
    clicks: Integers  # [recent click, Click]
    first_leg: int = design.LONE_SECOND_LEG  # the row of the latest first-leg click
    partners: dict[str, int] = {}  # by event id: the first leg that a second-leg page completes

    @classmethod
    def empty(cls, encoding: Encoding) -> "Considered":
        return cls(np.empty((0, len(encoding.offer) + 1), np.float32), NO_NAMES, _NO_CLICKS)

    def show(self, listing: Listing, top: int) -> None:
        if listing.second_leg:
            self.partners[listing.key[1]] = self.first_leg
            if len(self.partners) > _MAX_PARTNERS:
                del self.partners[next(iter(self.partners))]
        if len(self.names) < MAX_CONSIDERED:
            self._add(listing, 0, top)

    def click(self, listing: Listing, offer: int) -> None:
        row = self._add(listing, offer, offer + 1)
        click = listing.names.item(offer), int(listing.second_leg), row, listing.page_type
        self.clicks = names.append(self.clicks, click, _MAX_CLICKS, False)
        if not listing.second_leg:
            self.first_leg = row

    def clicked_before(self, listing: Listing) -> Flags:
        if not self.clicks.size:
            return np.zeros(len(listing.names), np.bool_)
        return names.clicked_before(listing.names, listing.second_leg, self.clicks)

    def buy(self, listing: Listing | None, offer_id: str | None, encoding: Encoding) -> int:
        """The row of `matrix` bought. An unlisted offer is taken to be the last one clicked, else a blank."""
        if not encoding.itemised:
            return 0
        if listing is not None and (offer := position(listing.offer_ids, offer_id)) >= 0:
            return self._add(listing, offer, offer + 1)
        if offer_id is not None and (rows := np.flatnonzero(self.names == name_of(offer_id))).size:
            return rows.item(0)
        if self.clicks.size:
            return self.clicks.item(-1, Click.ROW)
        self.table = np.concatenate((self.table, encoding.blank()))
        return len(self.table) - 1

    def matrix(self, encoding: Encoding) -> Singles:
        return design.basket(self.table, encoding.layout, len(encoding.attributes), encoding.itemised)

    def _add(self, listing: Listing, start: int, stop: int) -> int:
        """Gives the last one's row."""
        leg = self.partners.get(listing.key[1], self.first_leg) if listing.second_leg else design.FIRST_LEG
        self.table, self.names, row = design.merge(
            self.table, self.names, listing.table, listing.names, start, stop, leg
        )
        return row
