"""`sojourn report`"""

import os
from functools import partial
from pathlib import Path

import click

from worker.cli.options import (
    customers_option,
    database_option,
    domain_option,
    randomised_option,
    threads_option,
)
from worker.cli.progress import stages


@click.command(context_settings={"show_default": True})
@database_option
@domain_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="sojourn-report.html",
    help="The file to write.",
)
@click.option("--title", default="What the journeys show", help="The page's heading.")
@customers_option(5_000)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Chooses the customers.")
@click.option("--price-field", default="price", help="The offer field that holds the price.")
@randomised_option
@threads_option
def command(
    database_url: str,
    domain_name: str,
    out: Path,
    title: str,
    customers: int,
    seed: int,
    price_field: str,
    randomised: bool,
    threads: int | None,
) -> None:
    """Write the active model, in pictures, to one HTML file that needs no network and names no customer."""
    if not out.exists() and not os.access(out.parent, os.W_OK):
        raise click.UsageError(f"Cannot write to {out.parent}. Give --out a path in a writable folder.")

    from model import compiling
    from worker.common import cpus
    from worker.common.cluster import Cluster
    from worker.common.errors import SojournError
    from worker.common.progress import COMPILING
    from worker.domain.file import load
    from worker.store.database import connect
    from worker.store.snapshots import snapshot
    from worker.tools.promotions.estimate import Question
    from worker.tools.report.document import report
    from worker.tools.report.source import read

    cpus.limit_blas(1)
    domain = load(domain_name)
    question = Question(randomised, tops=(), price_field=price_field)
    with stages() as progress, compiling.announced(partial(progress, COMPILING)):
        with snapshot(connect(database_url)) as connection:
            source = read(
                connection, domain, customers, seed, price_field, partial(progress, "Reading events")
            )
        page = report(source, title, question, progress, Cluster.of(threads, None))
    try:
        out.write_bytes(page)
    except OSError as error:
        raise SojournError(f"Cannot write {out}: {error.strerror}. Choose another path.") from error
    click.echo(out)
