"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from worker.events.limits import MAX_ID_BYTES

Command = TypeVar("Command", bound=Callable[..., Any])


class Number(click.FloatRange):
    """click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("it must be a number, and a finite one.", param, ctx)
        return number


class Instant(click.ParamType):
    """A date or a time, as microseconds since the epoch."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        from worker.events.failures import Rejected
        from worker.events.fields import instant

        try:
            return instant(value)
        except Rejected as error:
            raise click.BadParameter(
                "give a date or a time, as in 2026-06-01 or 2026-06-01T09:00:00Z."
            ) from error


def setting(flag: str, *names: str, prefix: str = "SOJOURN_", **details: Any) -> Callable[[Command], Command]:
    """An option that is also a variable, named after the flag."""
    variable = prefix + flag.removeprefix("--").upper().replace("-", "_")
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **details)


def _require_url(context: click.Context, parameter: click.Parameter, url: str | None) -> str:
    if not url:
        raise click.UsageError(
            "No database is set. Set SOJOURN_DATABASE_URL or --database-url, "
            "as in postgresql://user:password@host:5432/database"
        )
    return url


database_option = setting(
    "--database-url", metavar="URL", callback=_require_url, help="Postgres, as any libpq URL."
)


def _check_id(context: click.Context, parameter: click.Parameter, customer_id: str) -> str:
    if customer_id != click.format_filename(customer_id) or not 0 < len(customer_id.encode()) <= MAX_ID_BYTES:
        raise click.BadParameter(f"an id is 1 to {MAX_ID_BYTES} bytes of UTF-8.")
    return customer_id


customer_argument = click.argument("customer_id", callback=_check_id)

domain_option = setting(
    "--domain",
    "domain_name",
    default="flights",
    metavar="NAME|FILE",
    help="'flights', or the path of a domain file.",
)
randomised_option = setting(
    "--randomised", "--randomized", is_flag=True, help="Declare that discounts were drawn at random."
)


def customers_option(default: int) -> Callable[[Command], Command]:
    words = "The most customers to read, chosen at random."
    return click.option(
        "--customers", type=click.IntRange(1, 10**9), default=default, show_default=True, help=words
    )


threads_option = click.option(
    "--threads", type=click.IntRange(1, 256), help="Cores to use.  [default: those that the CPU quota allows]"
)
cluster_option = setting(
    "--cluster", metavar="ADDRESS", help="A Dask scheduler, to work on in place of this machine's cores."
)


def format_option(plain: str) -> Callable[[Command], Command]:
    """Adds `form`, which is `plain` or "json"."""
    return click.option(
        "--format", "form", type=click.Choice([plain, "json"]), default=plain, show_default=True
    )


FILE_FORMATS = ("csv", "tsv", "jsonl", "parquet")


def files_options(plain: str | None = None) -> Callable[[Command], Command]:
    """Adds `files`, which may be folders, and `file_format`. With `plain`, adds `form` too.

    `--format` then takes both the files' format and what to print, as in `format_option`.
    """
    forms = (plain, "json") if plain else ()

    def split(context: click.Context, _: click.Parameter, given: tuple[str, ...]) -> None:
        context.params["file_format"] = next((name for name in given[::-1] if name in FILE_FORMATS), None)
        if plain:
            context.params["form"] = next((name for name in given[::-1] if name in forms), plain)

    files = click.argument(
        "files",
        metavar="[FILE]..." if plain else "FILE...",
        nargs=-1,
        required=not plain,
        type=click.Path(exists=True, path_type=Path),
    )
    words = "The files' format, where their names do not tell it."
    if plain:
        words += f" Also what to print: {plain} (the default) or json. Repeat it to give both."
    formats = click.option(
        "--format",
        type=click.Choice([*forms, *FILE_FORMATS]),
        multiple=True,
        callback=split,
        expose_value=False,
        help=words,
    )
    return lambda command: files(formats(command))


def print_json(result: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(result)))


def reader_options(command: Command) -> Command:
    """Adds `mapping` and `registry_url`, the arguments of a `Reader`."""
    mapping = setting(
        "--mapping",
        metavar="NAME|FILE",
        help="'ga4', 'segment', 'snowplow' or the path of a mapping file, for records in another format.",
    )
    registry = setting(
        "--registry-url",
        metavar="URL",
        help="Confluent Schema Registry, for records that are framed with a schema id.",
    )
    return mapping(registry(command))
