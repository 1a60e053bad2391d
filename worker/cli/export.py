"""`sojourn export`"""

import os
from datetime import timedelta
from pathlib import Path

import click

from worker.cli.options import Instant, Number, cluster_option, database_option, domain_option, threads_option
from worker.cli.progress import progress, stages
from worker.common.spelling import count


def _writable(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    if not os.access(path.parent, os.W_OK) or (path.exists() and not path.is_file()):
        raise click.BadParameter("give the path of a file in a writable folder.")
    return path


_out_option = click.option(
    "--out", type=click.Path(path_type=Path), required=True, callback=_writable, help="The file to write."
)
_until_option = click.option("--until", type=Instant(), help="Stop before this date or time.")


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Write past scores, the stored events or a model to a file."""


@command.command()
@database_option
@domain_option
@_out_option
@click.option("--since", type=Instant(), required=True, help="Begin at this date or time.")
@_until_option
@click.option(
    "--max-model-days",
    type=Number(0.1, 36_500),
    default=90.0,
    help="Fit a model where the latest one's data is older than this.",
)
@click.option(
    "--stored-models/--no-stored-models",
    default=True,
    help="Use stored models whose data ends before the row.",
)
@click.option("--effort", type=Number(0.01, 100), default=1.0, help="Scales the sampler's sweeps.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="For the models that it fits.")
@threads_option
@cluster_option
def scores(
    database_url: str,
    domain_name: str,
    out: Path,
    since: int,
    until: int | None,
    max_model_days: float,
    stored_models: bool,
    effort: float,
    seed: int,
    threads: int | None,
    cluster: str | None,
) -> None:
    """Each event's scores as of its own time.

    Only models of earlier events are used. Where none is stored, one is fitted, and is not kept.
    """
    from worker.common import cpus
    from worker.common.cluster import Cluster
    from worker.core.training.fit import FitOptions
    from worker.domain.file import load
    from worker.jobs.export.eras import Request
    from worker.jobs.export.scores import export_scores
    from worker.store import domains
    from worker.store.database import connect

    cpus.limit_blas(1)
    engine = connect(database_url)
    with engine.connect() as connection:
        domain = domains.live(connection, load(domain_name))
    options = FitOptions(seed=seed, threads=threads or cpus.available(), effort=effort)
    request = Request(since, until, timedelta(days=max_model_days), stored_models, options=options)
    with stages() as tell:
        rows = export_scores(engine, domain, request, out, tell, Cluster.of(threads, cluster))
    click.echo(f"Wrote {count(rows, 'row')} to {out}.")


@command.command()
@database_option
@_out_option
@click.option("--since", type=Instant(), help="Begin at this date or time.")
@_until_option
@threads_option
@cluster_option
def events(
    database_url: str,
    out: Path,
    since: int | None,
    until: int | None,
    threads: int | None,
    cluster: str | None,
) -> None:
    """The stored events.

    As Parquet or, if the name ends in .jsonl or .jsonl.gz, in the form that `import` reads.
    """
    from worker.common.cluster import Cluster
    from worker.jobs.export.events import export_events
    from worker.store import schema
    from worker.store.database import connect
    from worker.store.snapshots import snapshot

    with snapshot(connect(database_url)) as connection, progress("Writing events") as tell:
        schema.check(connection)
        rows = export_events(connection, since or 0, until, out, tell, Cluster.of(threads, cluster))
    click.echo(f"Wrote {count(rows, 'event')} to {out}.")


@command.command()
@database_option
@_out_option
@click.option("--version", type=click.IntRange(1, 2**31 - 1), help="By default, the active model.")
def model(database_url: str, out: Path, version: int | None) -> None:
    """A model's posterior draws, with named axes."""
    from worker.common.errors import SojournError
    from worker.jobs.export.model import export_model
    from worker.store import models, schema

    with schema.checked(database_url) as connection:
        version = version or models.active_version(connection)
        if version is None:
            raise SojournError("There is no active model to export. Fit one with: sojourn refit")
        fitted = models.load(connection, version)
    click.echo(f"Wrote {count(export_model(fitted, out), 'value')} of model {version} to {out}.")
