"""A sample of purchase forecasts as they were served, which no later event or model rewrites."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Double, Integer, case, cast, func, select
from sqlalchemy.dialects.postgresql import array, insert

from worker.events.event import SECOND
from worker.store.tables import journeys, served_forecasts

WINDOW = timedelta(days=7)
"""How long a forecast counts once it has matured, and is kept."""

_served = served_forecasts.c


def record(connection: Connection, forecasts: Sequence[tuple[str, float, int]]) -> None:
    """Keep these (journey id, chance of a purchase, time of maturity)."""
    rows = [
        {"journey_id": journey, "p_purchase": chance, "matures_at": datetime.fromtimestamp(at / SECOND, UTC)}
        for journey, chance, at in forecasts
    ]
    connection.execute(insert(served_forecasts).values(served_at=func.now()).on_conflict_do_nothing(), rows)


def forget_old(connection: Connection) -> None:
    connection.execute(served_forecasts.delete().where(_served.matures_at < func.now() - WINDOW))


def waiting(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(_served.matures_at > func.now())).scalar_one()


def matured(connection: Connection, edges: Sequence[float]) -> Sequence[Any]:
    """For each `band` (how many edges the forecast reaches): forecasts, expected, observed, summed loss."""
    chance = cast(_served.p_purchase, Double)
    of_outcome = case((journeys.c.purchased, chance), else_=1 - chance)
    band = func.width_bucket(chance, array(edges)).label("band")
    query = (
        select(
            band,
            func.count().label("forecasts"),
            func.sum(chance).label("expected"),
            func.sum(cast(journeys.c.purchased, Integer)).label("observed"),
            func.sum(-func.ln(func.greatest(of_outcome, 1e-7))).label("loss"),
        )
        .join_from(served_forecasts, journeys, journeys.c.journey_id == _served.journey_id)
        .where(_served.matures_at.between(func.now() - WINDOW, func.now()))
        .group_by("band")
    )
    return connection.execute(query).all()
