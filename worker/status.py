"""What the system is doing, as facts and in plain words."""

from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection

from worker.domain.domain import Domain
from worker.errors import SojournError
from worker.kafka import Properties
from worker.refit.due import due, retry_in
from worker.refit.schedule import Schedule
from worker.store import census, models, offsets, refits, settings
from worker.topic import Topic
from worker.training.survey import MIN_JOURNEYS

_KAFKA_SECONDS = 3


class Stream(msgspec.Struct):
    topic: str
    lag: int | None = None  # records not yet applied
    partitions: dict[int, int] = {}
    problem: str | None = None


class ActiveModel(msgspec.Struct):
    model_version: int
    age_seconds: float
    variant: str
    journeys: int
    converged: bool
    problem: str | None


class Refit(msgspec.Struct):
    outcome: str  # `running`, or how it ended
    seconds_ago: float
    detail: str


class Status(msgspec.Struct):
    stream: Stream
    domain_problem: str | None
    customers: int
    events: int
    journeys: int
    newest_event: datetime | None
    orphans: int
    unscored: int
    rejected: dict[str, int]
    model: ActiveModel | None
    no_model_reason: str | None
    variant: str
    refit: Refit | None
    refit_due: str | None
    retry_in_seconds: float
    customers_behind: int  # their scores are not the active model's
    rescoring: bool


def stream(connection: Connection, topic: str, kafka: Properties) -> Stream:
    """Never raises for Kafka's sake: the rest of the status is most wanted when the brokers are away."""
    if "bootstrap.servers" not in kafka:
        return Stream(topic, problem="Set SOJOURN_KAFKA_BOOTSTRAP_SERVERS to see it.")
    claims = offsets.stored(connection, topic)
    connection.rollback()
    try:
        extent = Topic(kafka, topic).extent(_KAFKA_SECONDS)
    except SojournError as error:
        return Stream(topic, problem=str(error))
    lags = extent.lag({partition: claim.next_offset for partition, claim in claims.items()})
    if any(extent.replaces(claim.topic_id) for claim in claims.values()):
        return Stream(topic, problem="The topic was recreated. To go on, see: sojourn offsets reset --help")
    problem = None if extent.whole else "Some partitions have no leader, and are not counted."
    if any(claim.next_offset < extent.starts.get(partition, 0) for partition, claim in claims.items()):
        problem = (
            "The topic dropped records before they were read. To go on, see: sojourn offsets reset --help"
        )
    return Stream(topic, sum(lags.values()), lags, problem)


def gather(connection: Connection, domain: Domain, schedule: Schedule, lag: Stream) -> Status:
    totals, journeys, plan = (
        census.totals(connection),
        census.journey_count(connection),
        refits.plan(connection),
    )
    model, refit = _active_model(connection), _latest_refit(connection)
    return Status(
        stream=lag,
        domain_problem=_domain_problem(connection, domain),
        customers=totals.customers,
        events=totals.events,
        journeys=journeys,
        newest_event=census.newest_event(connection),
        orphans=totals.orphans,
        unscored=totals.unscored,
        rejected=census.rejection_counts(connection),
        model=model,
        no_model_reason=None if model else _why_no_model(journeys, refit),
        variant=plan.variant,
        refit=refit,
        refit_due=None if refits.running(connection) else plan.due_reason or due(connection, schedule),
        retry_in_seconds=retry_in(connection).total_seconds(),
        customers_behind=census.count_behind(connection, model.model_version if model else None, None),
        rescoring=model is not None and plan.rescoring_at is not None,
    )


def _domain_problem(connection: Connection, domain: Domain) -> str | None:
    try:
        settings.check(connection, domain)
    except SojournError as error:
        return str(error)
    return None


def _active_model(connection: Connection) -> ActiveModel | None:
    row = models.active(connection)
    if row is None:
        return None
    problem = None
    try:
        models.load(connection, row.model_version)
    except models.Unreadable as error:
        problem = f"{error} Meanwhile the model that was live before stands in, if there is one."
    return ActiveModel(
        row.model_version, row.age.total_seconds(), row.variant, row.journeys, row.converged, problem
    )


def _latest_refit(connection: Connection) -> Refit | None:
    row = refits.latest(connection, "running", *refits.OUTCOMES)
    if row is None:
        return None
    ago = row.silence.total_seconds()
    if row.outcome != "running":
        return Refit(row.outcome, ago, row.detail)
    if row.silence > refits.LEASE:
        return Refit("abandoned", ago, refits.SILENT)
    return Refit("running", ago, f"{row.stage}, {row.fraction:.0%} done.")


def _why_no_model(journeys: int, refit: Refit | None) -> str:
    if journeys < MIN_JOURNEYS:
        return f"A model needs {MIN_JOURNEYS} journeys, and there are {journeys}."
    if refit and refit.outcome == "running":
        return "One is being fitted now."
    if refit and refit.outcome in refits.FAILED:
        return "The last refit failed. Once the cause is fixed, run: sojourn refit"
    return "There is enough data, but no refit has made one. Run: sojourn refit"


def sentences(status: Status) -> list[tuple[str, str]]:
    """A heading and its words, for each thing worth saying."""
    newest = f" The newest is from {status.newest_event:%Y-%m-%d %H:%M %Z}." if status.newest_event else ""
    stored = f"{status.events:,} events, in {status.journeys:,} journeys of {status.customers:,} customers."
    orphans = f"{status.orphans:,} clicks or purchases wait for a page that has not come."
    unscored = f"{status.unscored:,} events are price checks, repeated orders or past a limit."
    lines = [
        ("Domain", status.domain_problem),
        ("Lag", _lag_words(status.stream)),
        ("Stored", stored + newest),
        ("Rejected", _rejection_words(status.rejected)),
        ("Orphans", orphans if status.orphans else None),
        ("Unscored", unscored if status.unscored else None),
        ("Model", _model_words(status)),
        ("Last refit", _refit_words(status.refit)),
        ("Next refit", _next_words(status)),
        ("Scores", _score_words(status)),
    ]
    return [(heading, words) for heading, words in lines if words]


def _lag_words(stream: Stream) -> str:
    if stream.lag is None:
        return f"Unknown. {stream.problem}"
    words = (
        f"{stream.lag:,} records of {stream.topic} wait to be read."
        if stream.lag
        else f"Caught up with {stream.topic}."
    )
    return f"{words} {stream.problem or ''}".strip()


def _rejection_words(rejected: dict[str, int]) -> str:
    if not rejected:
        return "None."
    commonest = ", ".join(f"{reason} ({count:,})" for reason, count in list(rejected.items())[:5])
    return (
        f"{sum(rejected.values()):,} records: {commonest}{', and more' * (len(rejected) > 5)}. "
        "They are in sojourn.rejected_events. After a fix, run: sojourn rejected retry"
    )


def _model_words(status: Status) -> str:
    model = status.model
    if model is None:
        return f"None yet. {status.no_model_reason}"
    return model.problem or (
        f"Version {model.model_version} ({model.variant}), fitted {ago(model.age_seconds)} "
        f"on {model.journeys:,} journeys. It {'converged' if model.converged else 'did not converge'}."
    )


def _refit_words(refit: Refit | None) -> str | None:
    if refit is None:
        return None
    when = "now" if refit.outcome == "running" else ago(refit.seconds_ago)
    return f"{refit.outcome.capitalize()} {when}. {refit.detail}"


def _next_words(status: Status) -> str | None:
    if status.refit and status.refit.outcome == "running":
        return None
    variant = f" Its variant will be {status.variant}." * (status.variant != "full")
    if status.retry_in_seconds:
        return f"Held back for {_span(status.retry_in_seconds)} after a failure.{variant}"
    if status.refit_due:
        return f"Due: {status.refit_due}. A worker starts it, or `sojourn refit --if-due` does.{variant}"
    return f"Not due.{variant}"


def _score_words(status: Status) -> str | None:
    if status.model is None:
        return None
    if not status.customers_behind:
        return "All are from the active model."
    behind = f"{status.customers_behind:,} customers have not been scored by the active model."
    if status.rescoring:
        return f"{behind} Rescoring is unfinished. If it has stopped, run: sojourn rescore"
    return f"{behind} They will be at their next event, or now with: sojourn rescore --all"


def ago(seconds: float) -> str:
    return f"{_span(seconds)} ago"


def _span(seconds: float) -> str:
    span = timedelta(seconds=max(seconds, 0))
    for unit in ("days", "hours", "minutes"):
        if (count := span // timedelta(**{unit: 1})) >= 2:
            return f"{count} {unit}"
    return f"{span.seconds} second{'s' * (span.seconds != 1)}"
