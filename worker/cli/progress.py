"""Progress and counts, for the commands that put events through the pipeline."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from worker.ingest import Counts, Pipeline

_LOG_EVERY = 5.0  # seconds

log = logging.getLogger(__name__)


@contextmanager
def progress(task: str) -> Iterator[Callable[[float], None]]:
    """A function to tell the fraction done. It draws a bar on a terminal, and otherwise logs now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), refresh_per_second=4) as bars:
            bar = bars.add_task(escape(task), total=1.0)
            yield lambda fraction: bars.update(bar, completed=fraction)
            bars.update(bar, completed=1.0)
        return
    log.info("%s", task)
    logged = time.monotonic()

    def tell(fraction: float) -> None:
        nonlocal logged
        if time.monotonic() - logged >= _LOG_EVERY:
            logged = time.monotonic()
            log.info("%s: %.0f%%", task, 100 * fraction)

    yield tell


def settle(pipeline: "Pipeline") -> "Counts":
    """Refold every stale customer, with progress."""
    from worker.ingest import Counts
    from worker.store import customers

    with pipeline.engine.connect() as connection:
        waiting = customers.count_stale(connection)
    if not waiting:
        return Counts()
    with progress(f"Rereading the events of {waiting:,} customers") as tell:
        return pipeline.settle(progress=lambda done: tell(min(done / waiting, 1.0)))


def print_counts(counts: "Counts") -> None:
    click.echo(f"{counts.applied:>12,}  applied")
    click.echo(f"{counts.duplicate:>12,}  duplicate")
    for outcome, reasons in (("skipped", counts.skipped), ("rejected", counts.rejected)):
        click.echo(f"{reasons.total():>12,}  {outcome}")
        for reason, count in reasons.most_common():
            click.echo(f"{count:>16,}  {reason}")
    if counts.rejected:
        click.echo("The rejected records are in the view sojourn.rejected_events.")
