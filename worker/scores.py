"""What scoring hands to the store, the ranking API and the analyses."""

import msgspec

from model.arrays import Singles
from worker.domain.page import unpack_ids

Own = tuple[Singles, Singles]
"""The mean and sd of the customer's own part, laid out like `Posterior.mean`."""


class Posterior(msgspec.Struct, gc=False):
    contexts: Singles  # a chance for each of `Model.contexts`
    context_id: int  # the most probable
    mean: Singles  # per unit of the field, for the leading `Model.attributes`; the rest are references, at 0
    sd: Singles


class Forecast(msgspec.Struct, gc=False):
    p_purchase: float
    visit: Singles  # `VisitModel.score`
    page_id: str | None  # the journey's latest page that has offers
    ids: bytes  # of its offers, as on a `Page`
    p_click: Singles
    p_choice: Singles

    @property
    def offer_ids(self) -> list[str]:
        return unpack_ids(self.ids)


class JourneyScore(msgspec.Struct, gc=False):
    """One journey after an event. Times are microseconds since the epoch.

    `posterior` and `forecast` are None where the stored ones stand, and always before the first model.
    """

    journey_id: str
    started_at: int
    last_event_at: int
    last_event_id: str
    expires_at: int
    purchased: bool
    pages: int
    clicks: int
    visits: int
    posterior: Posterior | None = None
    forecast: Forecast | None = None


class CustomerScore(msgspec.Struct, gc=False):
    """What a run of one customer's events changed."""

    journeys: list[JourneyScore]
    mean: (
        Singles | None
    )  # the customer's own part, laid out like `Posterior.mean`; None before the first model
    sd: Singles | None
    orphans: int  # in the whole history: clicks and purchases whose page has not come
    unscored: int  # in the whole history: price checks, repeated orders, and events past a limit
