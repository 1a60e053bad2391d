"""Forecasts on simulated flights: against LightGBM and the paper's variants, and their calibration.

The comparison is `sojourn evaluate --variants` on one market. Calibration is then measured on further
customers of that market, whom no fit has seen, until every stage has enough forecasts.
"""

from collections.abc import Iterator
from itertools import count

import click
import msgspec
import numpy as np

from tests.simulator.running import FLIGHTS, Encoded
from worker import cpus
from worker.analysis.evaluation import bootstrap
from worker.analysis.evaluation.backtest import VARIANTS, Backtest, Plan
from worker.analysis.evaluation.result import SOJOURN, Evaluation
from worker.events.native import decode
from worker.sandbox.simulator import Market
from worker.sandbox.simulator.events import event
from worker.scoring.scorer import Scorer
from worker.training.fit import Options

STAGES = {0: "query", 2: "2 clicks", 5: "5 clicks"}


def forecasts(
    market: Market, number: int, scorer: Scorer, stages: set[int]
) -> Iterator[tuple[int, float, bool]]:
    """One customer's forecasts at these numbers of clicks, and whether each journey was bought."""
    shoppers, wanted = [market.shop(trip) for trip in market.trips(number)], []
    for shopper in shoppers:
        reached = [0, *(index for index, act in enumerate(shopper.acts) if act[1] == "click")]
        wanted += [
            (shopper.acts[reached[n]].time, n, shopper, reached[n]) for n in stages if n < len(reached)
        ]
    if not wanted:
        return
    last = max(time for time, *_ in wanted)
    acts = (
        (shopper, index) for shopper in shoppers for index, act in enumerate(shopper.acts) if act.time <= last
    )
    decoded = {(id(s), index): decode(msgspec.json.encode(event(market, s, index))) for s, index in acts}
    events = sorted(decoded.values(), key=lambda each: each.order)
    state, done, fetch = scorer.start(), 0, {each.key: each for each in events}.__getitem__
    for _, stage, shopper, index in sorted(wanted, key=lambda each: each[0]):
        moment = decoded[id(shopper), index]
        until = events.index(moment) + 1
        for score in scorer.fold(state, events[done:until], fetch).journeys:
            if score.last_event_id == moment.event_id and score.forecast:
                yield stage, score.forecast.p_purchase, shopper.purchase is not None
        done = max(done, until)


def calibration(market: Market, scorer: Scorer, enough: int) -> None:
    rows: dict[int, list[tuple[float, bool]]] = {stage: [] for stage in STAGES}
    for number in count(market.customers):
        if not (short := {stage for stage in STAGES if len(rows[stage]) < enough}):
            break
        for stage, chance, purchased in forecasts(market, number, scorer, short):
            rows[stage].append((chance, purchased))
    print("\n| Stage | Forecasts | Mean forecast | Purchased | Calibration error |\n|---|---|---|---|---|")
    for stage, name in STAGES.items():
        chances, outcomes = np.array(rows[stage]).T
        error = np.abs(np.bincount(bootstrap.bins(chances), chances - outcomes)).sum() / len(chances)
        print(f"| {name} | {len(chances):,} | {chances.mean():.3f} | {outcomes.mean():.3f} | {error:.4f} |")


def compare(result: Evaluation, rivals: list[str]) -> None:
    print("Sojourn's log loss, then how much higher each rival's is, with its paired 95% interval.\n")
    print(
        "| Task | Stage | Forecasts | Sojourn |", " | ".join(rivals), "|\n" + "|---" * (4 + len(rivals)) + "|"
    )
    for each in result.comparisons:
        if each.group == "all":
            losses = each.measures["log_loss"]
            gaps = [
                "{:+.3f} ({:+.3f}, {:+.3f})".format(losses[r].difference, *losses[r].difference_interval)
                for r in rivals
            ]
            print(
                f"| {each.task} | {each.stage} | {each.forecasts:,} | {losses[SOJOURN].value:.3f} |",
                " | ".join(gaps),
                "|",
                flush=True,
            )


@click.command(help=__doc__)
@click.option("--customers", default=5000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--effort", default=1.0, show_default=True)
@click.option("--threads", default=cpus.available())
@click.option("--variants/--no-variants", default=True)
@click.option(
    "--forecasts", "enough", default=20_000, show_default=True, help="At each stage, for calibration."
)
def main(customers: int, seed: int, effort: float, threads: int, variants: bool, enough: int) -> None:
    cpus.limit_blas(1)
    market = Market(customers, seed)
    backtest = Backtest(Encoded(market), FLIGHTS, Plan(options=Options(effort=effort, threads=threads)))
    models = {SOJOURN: backtest.fit("full")} | {name: backtest.fit(name) for name in VARIANTS if variants}
    result = backtest.judge(models, backtest.baselines(models[SOJOURN]))
    compare(result, ["lightgbm", "logit", *list(models)[1:]])
    print(f"\nFitted on {result.training_journeys:,} journeys. Converged: {result.converged}.")
    if enough:
        calibration(market, Scorer(FLIGHTS, models[SOJOURN]), enough)


if __name__ == "__main__":
    main()
