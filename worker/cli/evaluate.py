"""`sojourn evaluate`"""

from pathlib import Path
from typing import Any

import click

from worker.cli.options import (
    Instant,
    Number,
    cluster_option,
    domain_option,
    files_options,
    print_json,
    reader_options,
    threads_option,
)
from worker.cli.progress import stages


def _option(name: str, kind: click.ParamType, default: object, words: str, **more: Any) -> Any:
    return click.option(name, type=kind, default=default, show_default=True, help=words, **more)


@click.command()
@files_options("table")
@click.option(
    "--database-url",
    envvar="SOJOURN_DATABASE_URL",
    show_envvar=True,
    metavar="URL",
    help="Postgres, as any libpq URL. It is not used if files are given.",
)
@domain_option
@reader_options
@_option("--test-share", Number(0.01, 0.99), 0.3, "The share of events after the cut.")
@click.option("--cut", type=Instant(), help="Cut at this date or time instead.")
@_option("--return-days", Number(0.001, 3650), 7.0, "A return counts within this many days.")
@_option("--price-field", click.STRING, "price", "The offer field that 'cheapest first' sorts by.")
@click.option(
    "--predictions",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Judge your own predictions too: a CSV, Parquet or JSON Lines file.",
)
@click.option("--variants", is_flag=True, help="Also fit the model without contexts, clicks or cookies.")
@click.option("--lightgbm/--no-lightgbm", default=True, help="Compare with LightGBM, if it is installed.")
@_option(
    "--max-size",
    click.IntRange(1000, 10**12),
    7_000_000,
    "Sample the customers if their offers, plus 10 for each event, exceed this.",
)
@_option("--effort", Number(0.01, 100), 1.0, "Scales the sampler's sweeps.")
@_option("--seed", click.IntRange(0, 2**31 - 1), 0, "The same seed and events repeat a back-test.")
@threads_option
@cluster_option
def command(
    files: tuple[Path, ...],
    database_url: str | None,
    domain_name: str,
    mapping: str | None,
    registry_url: str | None,
    file_format: str | None,
    form: str,
    max_size: int,
    effort: float,
    seed: int,
    threads: int | None,
    cluster: str | None,
    **choices: Any,
) -> None:
    """Back-test against baselines, on files of events or, without any, on the stored events.

    It fits on what was known at a cut in time, and replays the journeys that began later. It stores nothing.
    """
    if not files and not database_url:
        raise click.UsageError("Name a file of events, or set SOJOURN_DATABASE_URL to use the stored ones.")

    from rich.console import Console

    from worker.common import cpus
    from worker.common.cluster import Cluster
    from worker.core.training.fit import FitOptions
    from worker.domain.file import load
    from worker.sources.reader import Reader
    from worker.store import settings
    from worker.store.database import connect
    from worker.store.snapshots import snapshot
    from worker.tools.evaluation import sources
    from worker.tools.evaluation.backtest import Plan, evaluate
    from worker.tools.evaluation.tables import show

    cpus.limit_blas(1)
    domain = load(domain_name)
    options = FitOptions(seed=seed, threads=threads or cpus.available(), effort=effort)
    plan = Plan(options=options, cluster=Cluster.of(threads, cluster), **choices)
    with stages() as progress:
        if database_url and not files:
            with snapshot(connect(database_url)) as connection:
                settings.check(connection, domain)
                sample = sources.from_database(connection, domain, max_size, seed, progress)
        else:
            sample = sources.from_files(
                files, domain, Reader(mapping, registry_url), max_size, seed, progress, file_format
            )
        result = evaluate(sample.histories, domain, plan, progress=progress)
    result.notes += sample.notes
    if form == "json":
        print_json(result)
    else:
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 120
        show(result, console)
