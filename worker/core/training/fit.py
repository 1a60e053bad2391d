"""A whole refit: the encoding, the journey model, the visit model, and the calibrator."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

from model.gibbs.diagnostics import Diagnostics
from model.gibbs.fit import most_customers, sample
from model.spec.draws import Draws
from model.spec.facts import Moments
from model.visits.blocks import BlockFits
from worker.common.cluster import ready
from worker.common.progress import Stages
from worker.core.fitted import Model
from worker.core.journeys.history import Histories, data_end, follow, shuffled
from worker.core.training.calibration import calibrate
from worker.core.training.descriptions import describe
from worker.core.training.discounts import fit_discounts
from worker.core.training.moments import MomentRows
from worker.core.training.occasions import Occasions
from worker.core.training.purchases import with_purchase_terms
from worker.core.training.readings import KEPT_BYTES, Readings
from worker.core.training.record import Counted, RecordCounts, cuts_of
from worker.core.training.rest import Customers, Rest
from worker.core.training.survey import survey
from worker.core.training.warm_start import restate
from worker.domain.domain import Domain


@dataclass(frozen=True)
class FitOptions:
    seed: int = 0
    variant: str = "full"  # or "no-context", "no-clicks", "no-cookies"
    threads: int = 1
    effort: float = 1.0  # scales the sampler's sweeps
    cold: bool = False  # the previous model gives contexts their ids, but the sampler no start
    first_context_id: int = 1  # for contexts that the previous model did not have
    randomised: bool = False  # the user's word that discounts are drawn at random
    advised_since: float | None = None  # as on the active model's discounts, if it has any


def fit(
    histories: Histories,
    domain: Domain,
    options: FitOptions,
    previous: Model | None = None,
    progress: Stages | None = None,
    now: int | None = None,
    rest: Rest | None = None,
    sampler: Callable[..., tuple[Draws, Diagnostics]] = sample,
) -> Model:
    """`now` is the event time at which the data ends. `progress` gets a step's name and its share done.

    If `histories` is a sample, `rest` gives the other customers, from whom the offers' record, the
    visit model and the calibrator learn too.
    """
    report = progress or (lambda step, done: None)
    # On a large site, the memory is needed for what the other customers add.
    readings = Readings(histories, domain, KEPT_BYTES // 4 if rest else KEPT_BYTES)
    histories = readings.condensed
    now = data_end(histories) if now is None else now
    if previous is not None and previous.domain_fingerprint != domain.fingerprint:
        previous = None

    report("Reading journeys", 0.0)
    encoding = survey(readings.whole, domain, options.seed, previous.encoding if previous else None)
    encoding = encoding.in_order(*domain.declared)
    shape = encoding.shape(options.variant)
    new_rows = partial(MomentRows, encoding, now, shape.customers)
    occasions, rows = Occasions(domain, encoding, shape, now), new_rows()
    counts = RecordCounts(domain, encoding, cuts_of(shuffled(histories, options.seed)), now)
    for done, events in enumerate(shuffled(histories, options.seed), 1):
        history = follow(events, domain)
        if done <= most_customers(shape):
            occasions.add(history)
        rows.add(history.journeys)
        counts.add(events, history.journeys)
        report("Reading journeys", done / len(histories))
    data, delays, remaining = occasions.finish()

    report("Fitting visits", 0.0)
    blocks = BlockFits(domain.idle_days * 86_400)
    blocks.add(rows.finish())
    del occasions, rows
    if rest:
        work = ready(_read_shard, domain, counts.for_shards(), new_rows)
        for counted, moments in rest.map(work, partial(report, "Reading the other customers")):
            counts.merge(counted)
            blocks.add(moments)
    visits, records = blocks.finish(), counts.finish()
    report("Fitting visits", 1.0)
    del blocks, counts

    start = None
    if previous is not None and previous.variant == options.variant:
        start = restate(previous.draws, previous.encoding, encoding, shape)
    draws, diagnostics = sampler(
        data,
        seed=options.seed,
        threads=options.threads,
        effort=options.effort,
        start=start,
        cold=options.cold,
        first_free_id=options.first_context_id,
        progress=partial(report, "Sampling"),
    )
    model = Model(
        domain_fingerprint=domain.fingerprint,
        variant=options.variant,
        journeys=len(data.bought),
        data_end=now,
        converged=bool(diagnostics.converged),
        diagnostics=asdict(diagnostics),
        encoding=encoding,
        contexts=describe(draws, encoding, domain.words, previous.contexts if previous and start else []),
        draws=draws,
        delays=delays,
        remaining=remaining,
        visits=visits,
        calibrator=None,
        record=records.whole,
        offer_effects=records.named,
    )
    del data
    if not model.is_finite():
        return model
    if options.randomised:
        report("Fitting discounts", 0.0)
        discounts, verdict = fit_discounts(model, readings.whole, domain, options.advised_since)
        model = replace(model, discounts=discounts, diagnostics=model.diagnostics | {"discounts": verdict})
        report("Fitting discounts", 1.0)
    calibrator = calibrate(
        model, histories, domain, records, options.seed, options.threads, partial(report, "Calibrating"), rest
    )
    model = replace(model, calibrator=calibrator)
    if model.is_finite():  # another seed, so that on a large site these customers are new to the calibrator
        report("Fitting silences and order values", 0.0)
        model = with_purchase_terms(model, histories, domain, options.seed + 1)
    return model


def _read_shard(
    domain: Domain,
    new_counts: Callable[[], RecordCounts],
    new_rows: Callable[[], MomentRows],
    customers: Customers,
) -> tuple[Counted, Moments]:
    counts, rows = new_counts(), new_rows()
    for events in customers:
        journeys = follow(events, domain).journeys
        counts.add(events, journeys)
        rows.add(journeys)
    return counts.counted(), rows.finish()
