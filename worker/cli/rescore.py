"""`sojourn rescore`"""

from typing import TYPE_CHECKING

import click

from worker.cli.options import cluster_option, database_option, domain_option, threads_option
from worker.cli.progress import stages
from worker.common.spelling import count

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from worker.domain.domain import Domain


@click.command()
@database_option
@domain_option
@click.option(
    "--all", "everyone", is_flag=True, help="Include customers who have been idle for longer than idle_days."
)
@threads_option
@cluster_option
def command(
    database_url: str, domain_name: str, everyone: bool, threads: int | None, cluster: str | None
) -> None:
    """Bring recently active customers' scores up to the active model.

    It is safe beside running workers, and goes on where it left off if it was stopped.
    """
    from worker.common import cpus
    from worker.domain.file import load
    from worker.store.database import connect

    cpus.limit_blas(1)
    rescore_aloud(connect(database_url), load(domain_name), threads, cluster, everyone)


def rescore_aloud(
    engine: "Engine", domain: "Domain", threads: int | None, cluster: str | None, everyone: bool = False
) -> None:
    from worker.common.cluster import Cluster
    from worker.jobs.refit.rescoring import rescore

    with stages() as progress:
        done = rescore(engine, domain, everyone, progress, Cluster.of(threads, cluster))
    click.echo(f"Rescored {count(done, 'customer')}.")
