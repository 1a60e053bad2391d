"""A journey's considered set: the top of each list, and every offer clicked or bought."""

import msgspec
import numpy as np

from model import design
from model.arrays import Flags, Singles
from worker.domain.page import Page
from worker.encoding import Encoding
from worker.events.event import Event, EventKey
from worker.journeys.history import position

MAX_CONSIDERED = 400
"""Once the set is this large, only clicks and the purchase add to it."""
_MAX_RECENT = 64


class Listing(msgspec.Struct, array_like=True, gc=False):
    """A page's offers, encoded."""

    key: EventKey
    page_id: str | None
    page_type: int
    second_leg: bool
    offer_ids: list[str]
    table: Singles

    @classmethod
    def of(cls, event: Event, page: Page, encoding: Encoding) -> "Listing":
        page_type = encoding.page_type(page.page_type)
        return cls(event.key, event.page_id, page_type, page.second_leg, page.offer_ids, encoding.table(page))


class Considered(msgspec.Struct, array_like=True, gc=False):
    """An offer counts once, as last shown. A second leg counts once for each first leg that it completes."""

    table: Singles
    rows: dict[str, int] = {}
    # For each leg, how often each offer was clicked, the latest last.
    clicked: tuple[dict[str, int], dict[str, int]] = msgspec.field(default_factory=lambda: ({}, {}))
    first_leg: int = design.LONE_SECOND_LEG  # the row of the latest first-leg click
    second_leg: int = -1
    shortlist: list[int] = []  # a row and a page type for each recent click, the latest last
    partners: dict[str, int] = {}  # by event id: the first leg that a second-leg page completes

    @classmethod
    def empty(cls, encoding: Encoding) -> "Considered":
        return cls(np.empty((0, len(encoding.offer) + 1), np.float32))

    def show(self, listing: Listing, top: int) -> None:
        if listing.second_leg:
            self.partners[listing.key[1]] = self.first_leg
            trim(self.partners)
        if len(self.rows) < MAX_CONSIDERED:
            self._add(listing, 0, top)

    def click(self, listing: Listing, offer: int) -> None:
        row = self._add(listing, offer, offer + 1)[0]
        self.shortlist = [*self.shortlist[-30:], row, listing.page_type]
        if listing.second_leg:
            self.second_leg = row
        else:
            self.first_leg = row
        counts, offer_id = self.clicked[listing.second_leg], listing.offer_ids[offer]
        counts[offer_id] = counts.pop(offer_id, 0) + 1
        trim(counts)

    def clicked_before(self, listing: Listing) -> Flags:
        flags = np.zeros(len(listing.offer_ids), np.bool_)
        for offer_id in self.clicked[listing.second_leg].keys() & listing.offer_ids:
            flags[listing.offer_ids.index(offer_id)] = True
        return flags

    def anchor(self, listing: Listing) -> Singles:
        """The fields of the offer last clicked on this page's leg, or nothing."""
        row = self.second_leg if listing.second_leg else self.first_leg
        return self.table[row] if row >= 0 else self.table[:0].ravel()

    def buy(self, listing: Listing | None, offer_id: str | None, encoding: Encoding) -> int:
        """The row of `matrix` bought. An unlisted offer is taken to be the last one clicked, else a blank."""
        if not encoding.itemised:
            return 0
        if listing is not None and (offer := position(listing.offer_ids, offer_id)) >= 0:
            return self._add(listing, offer, offer + 1)[0]
        if offer_id in self.rows:
            return self.rows[offer_id]
        if self.shortlist:
            return self.shortlist[-2]
        self.table = np.concatenate((self.table, encoding.blank()))
        return len(self.table) - 1

    def matrix(self, encoding: Encoding) -> Singles:
        """The alternatives of the purchase occasion: one blank offer, where none is known."""
        return encoding.expand(self.table if len(self.table) and encoding.itemised else encoding.blank())

    def _add(self, listing: Listing, start: int, stop: int) -> list[int]:
        names, index = listing.offer_ids[start:stop], self.rows
        partner = design.FIRST_LEG
        if listing.second_leg:
            partner = self.partners.get(listing.key[1], self.first_leg)
            names = list(map(f"{partner}\0".__add__, names))
        rows = [index.setdefault(name, len(index)) for name in names]
        self.table = design.merge(self.table, listing.table[start:stop], np.array(rows, np.int64), partner)
        return rows


def trim(recent: dict[str, int]) -> None:
    if len(recent) > _MAX_RECENT:
        del recent[next(iter(recent))]
