"""`sojourn models`"""

from typing import Any

import click

from worker.cli.options import (
    cluster_option,
    database_option,
    domain_option,
    format_option,
    print_json,
    threads_option,
)
from worker.cli.rescore import rescore_aloud

_cookies_option = click.option(
    "--allow-cookies", is_flag=True, help="Leave the privacy mode, if the model was fitted without it."
)


@click.group(invoke_without_command=True)
@click.option("--database-url", metavar="URL", help="Postgres.  [env var: SOJOURN_DATABASE_URL]")
@format_option("text")
@click.pass_context
def command(context: click.Context, database_url: str | None, form: str) -> None:
    """List, activate and roll back models. By itself, it lists them."""
    given = ["--database-url", database_url] if database_url else []
    if context.invoked_subcommand is None:
        list_.main([*given, "--format", form], context.command_path, standalone_mode=False)
    elif given:
        raise click.UsageError(f"Put --database-url after '{context.invoked_subcommand}'.")


@command.command("list")
@database_option
@format_option("text")
def list_(database_url: str, form: str) -> None:
    """List the stored models, newest first."""

    from worker.store import domains, models, schema

    with schema.checked(database_url) as connection:
        rows = [row for row in models.listing(connection) if row.has_draws or row.active]
        names, live = domains.names(connection), domains.live_fingerprint(connection)
    if form == "json":
        shown = [
            {name: each for name, each in row._mapping.items() if name not in ("age", "has_draws")}
            | {"state": _state(row), "domain": names.get(row.domain_fingerprint)}
            for row in rows
        ]
        print_json(shown)
    elif not rows:
        click.echo("There are no models yet. `sojourn status` says why.")
    else:
        line = "{:>7}  {:<8}  {:<21}  {:<10}  {:>8}  {:<9}  {}"
        click.echo(
            line.format("version", "state", "created", "variant", "journeys", "converged", "").rstrip()
        )
        for row in rows:
            cells = (
                f"{row.created_at:%Y-%m-%d %H:%M %Z}",
                row.variant,
                f"{row.journeys:,}",
                "yes" if row.converged else "no",
            )
            remarks = [row.refused or ""]
            if live not in (None, row.domain_fingerprint):
                name = names.get(row.domain_fingerprint)
                remarks.insert(0, f"Under the domain '{name}'." if name else "Under a domain given up.")
            click.echo(line.format(row.model_version, _state(row), *cells, " ".join(remarks)).rstrip())


def _state(row: Any) -> str:
    if row.activated_at or row.active:
        return "active" if row.active else "retired"
    return "refused" if row.refused else "staged"


@command.command(short_help="Make any stored model the active one.")
@click.argument("version", type=click.IntRange(1, 2**31 - 1))
@database_option
@domain_option
@_cookies_option
@threads_option
@cluster_option
def activate(**arguments: Any) -> None:
    """Make a stored model the active one, even one that was refused, and rescore recent customers.

    If it was fitted under another domain, that becomes the live one in the same step.
    """
    _switch(**arguments)


@command.command(short_help="Go back to the model that was live before.")
@database_option
@domain_option
@_cookies_option
@threads_option
@cluster_option
def rollback(**arguments: Any) -> None:
    """Go back to the model that was live before, with its domain, and rescore recent customers."""
    _switch(None, **arguments)


def _switch(
    version: int | None,
    database_url: str,
    domain_name: str,
    allow_cookies: bool,
    threads: int | None,
    cluster: str | None,
) -> None:
    from worker.common import cpus
    from worker.domain.file import load
    from worker.jobs.refit import switch
    from worker.store import domains, settings
    from worker.store.database import connect

    cpus.limit_blas(1)
    engine, domain = connect(database_url), load(domain_name)
    with engine.begin() as connection:
        settings.check(connection, domain)
        version = version or switch.predecessor(connection, domain)
        before = domains.live_fingerprint(connection)
        live = switch.activate(connection, domain, version, allow_cookies)
    changed = before not in (None, live.fingerprint)
    click.echo(f"Model {version} is live." + f" So is its domain, '{live.name}'." * changed)
    rescore_aloud(engine, domain, threads, cluster)
