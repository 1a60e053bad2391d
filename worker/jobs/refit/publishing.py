"""The transaction that ends a refit: it stores the candidate, and makes it live if it may be."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, Engine

from worker.common.spelling import count
from worker.core.fitted import Model
from worker.domain.domain import Domain
from worker.jobs.refit.lease import LeaseLost
from worker.jobs.refit.verdict import Verdict
from worker.store import domains, models, refits, settings
from worker.store.database import Outage

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 900.0


@dataclass(frozen=True)
class Result:
    outcome: str  # one of `refits.OUTCOMES`
    summary: str
    version: int | None = None  # None if nothing was fitted
    refused: str | None = None


def through_outages(engine: Engine, refit_id: int, attempt: Callable[[Connection, int], Result]) -> Result:
    """A fit is worth waiting for Postgres. If only the reply to COMMIT was lost, the last result stands."""
    result, give_up_at = None, time.monotonic() + OUTAGE_SECONDS
    told = False
    while True:
        try:
            with engine.begin() as connection:
                if result is None or refits.outcome(connection, refit_id) in (None, "running", "abandoned"):
                    result = attempt(connection, refit_id)
            return result
        except Outage as error:
            if time.monotonic() > give_up_at:
                raise
            if not told:
                log.warning("The model is fitted, and waits to be published. %s", error)
                told = True
            engine.dispose()  # after a failover, pooled connections may lead to what is now a replica
            time.sleep(1)


def publish(
    connection: Connection,
    refit_id: int,
    given: Domain,
    model: Model,
    incumbent: int | None,
    verdict: Verdict,
    staged: Domain | None,
) -> Result:
    """All or nothing, and nothing if the lease was lost. Batches wait only once the draws are written."""
    version = models.save(connection, model)
    settings.exclude_batches(connection)
    settings.check(connection, given)
    refused = verdict.refused or (None if staged else _overtaken(connection, model, incumbent))
    facts = (
        f"{model.journeys:,} journeys, {count(len(model.contexts), 'context')}, "
        f"variant {model.variant}.{' It did not converge: try more --effort.' * (not model.converged)}"
    )
    if refused:
        models.refuse(connection, version, refused)
    if staged and not verdict.failed:
        outcome = "staged"
        summary = f"Model {version} is staged under the domain '{staged.name}': {facts} "
        summary += f"{refused} To switch anyway" if refused else "To switch"
        summary += f", run: sojourn models activate {version}"
    elif refused:
        outcome = "failed" if verdict.failed else "refused"
        summary = f"Model {version} was kept but did not go live. {refused}"
    else:
        outcome, summary = "published", f"Model {version} is live: {facts}"
        models.activate(connection, version)
    if not refits.finish(connection, refit_id, outcome, summary, models.data_end(model)):
        raise LeaseLost
    return Result(outcome, summary, version, refused)


def _overtaken(connection: Connection, model: Model, incumbent: int | None) -> str | None:
    """A decision that the user made during the fit, and that stands."""
    if (variant := refits.plan(connection).variant) != model.variant:
        return f"The variant was changed to {variant} while it was being fitted."
    if models.active_version(connection) != incumbent:
        return "Another model was activated while it was being fitted."
    if domains.live_fingerprint(connection) not in (None, model.domain_fingerprint):
        return "Another domain was adopted while it was being fitted."
    return None
