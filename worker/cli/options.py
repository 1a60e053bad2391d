"""Settings that several commands share. Each is a flag and an environment variable."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _require_url(context: click.Context, parameter: click.Parameter, url: str | None) -> str:
    if not url:
        raise click.UsageError(
            "No database is set. Set SOJOURN_DATABASE_URL or --database-url, "
            "as in postgresql://user:password@host:5432/database"
        )
    return url


database_option = click.option(
    "--database-url",
    envvar="SOJOURN_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    callback=_require_url,
    help="Postgres, as any libpq URL.",
)

domain_option = click.option(
    "--domain",
    "domain_name",
    envvar="SOJOURN_DOMAIN",
    show_envvar=True,
    default="flights",
    show_default=True,
    metavar="NAME|FILE",
    help="'flights', or the path of a domain file.",
)


def reader_options(command: Command) -> Command:
    """Adds `mapping` and `registry_url`, the arguments of a `Reader`."""
    mapping = click.option(
        "--mapping",
        envvar="SOJOURN_MAPPING",
        show_envvar=True,
        metavar="NAME|FILE",
        help="'segment', or the path of a mapping file, for records that are not in Sojourn's own format.",
    )
    registry = click.option(
        "--registry-url",
        envvar="SOJOURN_REGISTRY_URL",
        show_envvar=True,
        metavar="URL",
        help="Confluent Schema Registry, for records that are framed with a schema id.",
    )
    return mapping(registry(command))
