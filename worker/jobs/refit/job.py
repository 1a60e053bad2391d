"""One refit, from the lease to the published model: extract, commit, fit, check, publish."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Connection, Engine

from model import compiling
from worker.common.cluster import HERE, Cluster
from worker.common.errors import SojournError
from worker.common.progress import COMPILING, Stages
from worker.core.fitted import Model
from worker.core.scoring.scorer import Scorer
from worker.core.training.fit import FitOptions, fit
from worker.core.training.survey import MIN_JOURNEYS
from worker.domain.domain import Domain
from worker.jobs.refit import breaks
from worker.jobs.refit.extract import MAX_SIZE, extract
from worker.jobs.refit.lease import Lease
from worker.jobs.refit.publishing import Result, publish, through_outages
from worker.jobs.refit.rest import StoredRest
from worker.jobs.refit.verdict import judge
from worker.store import census, domains, models, refits, settings
from worker.store.snapshots import snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The variant is not here: it is the database's, so that it holds for every refit."""

    seed: int = 0
    threads: int = 1
    effort: float = 1.0
    cold: bool = False
    randomised: bool = False  # the user's word that discounts are drawn at random
    max_size: int = MAX_SIZE
    max_events: int | None = None  # of the customers beyond the sample
    cluster: Cluster = HERE
    keep: int = models.KEEP
    wait: bool = True  # for a refit under way to end; otherwise give way to it
    stage: Domain | None = None  # a domain on standby to fit under, leaving the live model live


def refit(engine: Engine, given: Domain, request: Request, progress: Stages) -> Result | None:
    """Blocks for as long as fitting takes. None means that it gave way to another refit."""
    refit_id = _acquire(engine, given, request.wait)
    if refit_id is None:
        return None
    with Lease(engine, refit_id) as lease:

        def report(stage: str, fraction: float) -> None:
            lease.report(stage, fraction)
            progress(stage, fraction)

        with compiling.announced(partial(report, COMPILING)):
            result = _fit_and_publish(engine, refit_id, given, request, report)
    with engine.begin() as connection:
        models.prune(connection, request.keep)
    if result.outcome == "failed":
        raise SojournError(f"{result.summary} Look for odd events with `sojourn validate`, or try --cold.")
    return result


def _fit_and_publish(
    engine: Engine, refit_id: int, given: Domain, request: Request, report: Stages
) -> Result:
    with snapshot(engine) as connection:
        live = domains.live(connection, given)
        domain, variant = request.stage or live, refits.plan(connection).variant
        first_context_id = models.unused_context_id(connection)
        incumbent = models.active_version(connection)
        previous = _readable(connection, incumbent)
        # A change of variant is the user's decision, even where it costs accuracy.
        rival = previous if previous is not None and previous.variant == variant else None
        faults = breaks.faults(connection, domain)
        holding = [str(each) for each in faults.breaks if each.holds_refits]
        if holding and rival and not request.stage:
            connection.rollback()
            return _hold(engine, refit_id, "\n".join([f"Model {incumbent} stays live.", *holding]))
        data = extract(
            connection,
            None if request.stage else domain.selection,  # the two domains may read different fields
            request.seed,
            None if rival is None else models.data_end(rival),
            request.max_size,
            partial(report, "Reading events"),
        )
    data = data.screened(domain, faults)
    rest, notes = None, faults.notes
    if data.sampled:
        rest = StoredRest(
            engine, domain, data, faults.spoiled, request.seed, request.max_events, request.cluster
        )
        others = "the others" if request.max_events is None else "as many others as --max-events allows"
        notes.insert(0, f"The sampler took a sample of customers. The rest of the fit also read {others}.")
    advised_since = previous.discounts.advised_since if previous and previous.discounts else None
    options = FitOptions(
        request.seed,
        variant,
        request.threads,
        request.effort,
        request.cold,
        first_context_id,
        request.randomised,
        advised_since,
    )
    try:
        model = fit(data.training, domain, options, rival, report, data.now, rest)
    except SojournError as error:
        if not faults.breaks:
            raise
        raise SojournError(" ".join([str(error), *filter(None, notes)])) from error
    notes.append(model.diagnostics.get("discounts", ""))
    active = None if rival is None else Scorer(live, rival)
    verdict = judge(model, domain, active, data, partial(report, "Checking"))
    attempt = partial(
        publish, given=given, model=model, incumbent=incumbent, verdict=verdict, staged=request.stage
    )
    result = through_outages(engine, refit_id, attempt)
    return replace(result, summary="\n".join(filter(None, [result.summary, *notes, verdict.evidence])))


def _hold(engine: Engine, refit_id: int, summary: str) -> Result:
    with engine.begin() as connection:
        refits.finish(connection, refit_id, "held", summary.partition("\n")[0])
    return Result("held", summary)


def _acquire(engine: Engine, domain: Domain, wait: bool) -> int | None:
    told = False
    while True:
        with engine.begin() as connection:
            settings.check(connection, domain)
            if not refits.running(connection):
                journeys = census.journey_count(connection)
                if journeys < MIN_JOURNEYS:
                    raise SojournError(
                        f"A model needs {MIN_JOURNEYS} journeys, and the database has {journeys}. "
                        "Load more with `sojourn import`, or leave `sojourn run` to collect them."
                    )
                if (refit_id := refits.acquire(connection, journeys)) is not None:
                    return refit_id
        if not wait:
            return None
        if not told:
            log.info("Another refit is running. This one waits for it to end.")
            told = True
        time.sleep(1)


def _readable(connection: Connection, version: int | None) -> Model | None:
    if version is None:
        return None
    try:
        return models.load(connection, version)
    except models.Unreadable as error:
        log.warning("%s This refit starts afresh.", error)
        return None
