"""`sojourn promotions`"""

from typing import Any

import click

from worker.cli.options import (
    Number,
    customers_option,
    database_option,
    domain_option,
    format_option,
    print_json,
    randomised_option,
)


@click.command()
@database_option
@domain_option
@format_option("table")
@randomised_option
@click.option(
    "--unit-cost",
    type=Number(0, 1e15),
    default=0.0,
    help="What each purchase costs you. The best discount is then the best net of it.",
)
@click.option(
    "--top",
    "tops",
    type=Number(0, 1, min_open=True),
    multiple=True,
    metavar="SHARE",
    help="A share of the likeliest returners to give a curve for. Repeatable.  [default: 0.1, 0.25, 1]",
)
@click.option(
    "--step",
    type=Number(0.01, 0.5),
    default=0.1,
    show_default=True,
    help="The gap between the discounts listed.",
)
@click.option(
    "--price-field",
    default="price",
    show_default=True,
    help="The offers' price, for purchases that state no revenue.",
)
@customers_option(200_000)
def command(
    database_url: str, domain_name: str, form: str, customers: int, tops: tuple[float, ...], **asked: Any
) -> None:
    """Estimate purchases and revenue at each discount, return visits included.

    It reads the stored events, needs no refit, and stores nothing.
    """
    from rich.console import Console

    from worker.common import cpus
    from worker.domain.file import load
    from worker.store import domains, events, models
    from worker.store.database import connect
    from worker.store.snapshots import snapshot
    from worker.tools.promotions.estimate import Question, promotions
    from worker.tools.promotions.tables import show

    cpus.limit_blas(1)
    domain, question = load(domain_name), Question(tops=tops or Question.tops, **asked)
    with snapshot(connect(database_url)) as connection:
        domain = domains.live(connection, domain)
        histories = events.histories(connection, sample=customers).with_sign_ins(connection)
        version = models.active_version(connection)
        model = None if version is None or not question.randomised else models.load(connection, version)
    result = promotions(histories, domain, question, model, targeted=True)
    if len(histories) == customers:
        result.notes.append(f"Only {customers:,} customers were read. --customers raises the limit.")
    if form == "json":
        print_json(result)
    else:
        show(result, Console(markup=False, highlight=False))
