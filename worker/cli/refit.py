"""`sojourn refit`"""

import logging
import signal
from typing import Any

import click

from worker.cli.options import (
    Number,
    cluster_option,
    database_option,
    domain_option,
    randomised_option,
    setting,
)
from worker.cli.progress import stages
from worker.cli.refit_options import schedule_options
from worker.cli.rescore import rescore_aloud
from worker.jobs.refit.schedule import Schedule


def _setting(name: str, kind: click.ParamType, words: str) -> Any:
    """Each is a variable too, which is how it reaches the refits that a worker starts."""
    return setting(f"--{name}", prefix="SOJOURN_REFIT_", type=kind, help=words)


@click.command()
@database_option
@domain_option
@click.option(
    "--if-due", is_flag=True, help="Only if a worker has marked one as due, or the schedule says so."
)
@click.option("--cold", is_flag=True, help="Start the sampler afresh, not from the active model.")
@click.option(
    "--stage",
    metavar="NAME|FILE",
    help="Fit under this new domain, and compare with the live model, which stays live.",
)
@_setting(
    "variant",
    click.Choice(["full", "no-context", "no-clicks", "no-cookies"]),
    "It holds for later refits too. no-cookies is the privacy mode.  [default: the last chosen, or full]",
)
@_setting(
    "seed", click.IntRange(0, 2**32 - 1), "The same seed, events and active model repeat a fit.  [default: 0]"
)
@_setting("threads", click.IntRange(1, 256), "Cores to use.  [default: those that the CPU quota allows]")
@_setting("effort", Number(0.01, 100), "Scales the sampler's sweeps.  [default: 1]")
@_setting(
    "max-size",
    click.IntRange(min=1000),
    "Offers, plus 10 an event, past which the sampler takes a sample of customers.  [default: 7000000]",
)
@_setting("keep", click.IntRange(min=1), "Earlier models to keep.  [default: 10]")
@_setting(
    "max-events",
    click.IntRange(min=0),
    "About how many events to learn from beside the sampler's.  [default: all]",
)
@cluster_option
@randomised_option
@schedule_options
def command(
    database_url: str,
    domain_name: str,
    if_due: bool,
    stage: str | None,
    variant: str | None,
    schedule: Schedule,
    threads: int | None,
    cluster: str | None,
    **choices: Any,
) -> None:
    """Fit a model on the stored events, check it, publish it, and rescore recent customers.

    A candidate that forecasts worse than the active model is kept, but does not go live.
    """
    from worker.common import cpus
    from worker.common.cluster import Cluster
    from worker.domain.file import load
    from worker.jobs.refit.due import due
    from worker.store import domains, refits, schema, settings
    from worker.store.database import connect

    if stage and if_due:
        raise click.UsageError("A staged refit is never due. Leave out --if-due.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lease is given back
    engine, domain = connect(database_url), load(domain_name)
    staged = choices["stage"] = load(stage) if stage else None
    with engine.begin() as connection:
        if staged:  # first, because SOJOURN_DOMAIN may name it already
            schema.check(connection)
            domains.stage(connection, staged)
        settings.check(connection, domain)
        if variant:
            refits.choose_variant(connection, variant)
    with engine.begin() as connection:
        wanted = not if_due or refits.plan(connection).due_reason or due(connection, schedule)
        rescoring = not wanted and refits.claim_rescoring(connection)
    cpus.limit_blas(1)  # the sampler has its own threads, and results must not depend on their number
    if wanted:
        from worker.jobs.refit.job import Request, refit

        choices |= {"threads": threads or cpus.available(), "cluster": Cluster.of(threads, cluster)}
        chosen = {name: each for name, each in choices.items() if each is not None}
        with stages() as progress:
            result = refit(engine, domain, Request(wait=not if_due, **chosen), progress)
        click.echo(result.summary if result else "Another refit is running.")
        if result and if_due:  # nobody reads the output of a refit that a worker spawned
            logging.getLogger(__name__).info("%s", result.summary, extra={"model_version": result.version})
        rescoring = result is not None and result.outcome in refits.FITTED
    else:
        click.echo("No refit is due.")
    if rescoring:
        rescore_aloud(engine, domain, threads, cluster)
