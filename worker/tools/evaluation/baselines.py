"""The rivals: simple rules, a logit and LightGBM, each fitted on the events that the model was fitted on."""

import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import logit

from model.spec.arrays import Doubles, Flags, Singles
from worker.common import memory
from worker.common.progress import Stages
from worker.core.journeys.history import Histories, shuffled_journeys
from worker.core.training.survey import survey
from worker.domain.domain import Domain
from worker.events.event import DAY, Click
from worker.tools.evaluation.activity import Kinds
from worker.tools.evaluation.cases import OFFER_TASKS, Case, Horizons, Task, cases, purchase_delays
from worker.tools.evaluation.examples import Example, Examples, lists_of
from worker.tools.evaluation.features import Sight, sights
from worker.tools.evaluation.logit import Linear, fit_logit, fit_ranks
from worker.tools.evaluation.problems import Binary, Problem, chances
from worker.tools.evaluation.records import Records
from worker.tools.evaluation.shelf import Columns
from worker.tools.evaluation.trees import Trees, fit_trees

LEAST_CASES = 5
"""Of each outcome, for a task to be learned at all."""
_ENOUGH_JOURNEYS = 10_000  # to find the commonest kinds of event


@dataclass(frozen=True)
class Settings:
    return_days: float = 7.0
    price_field: str = "price"
    lightgbm: ModuleType | None = None
    seed: int = 0
    threads: int = 1


def _stratum(sight: Sight, silence: int) -> tuple[float, ...]:
    """Base rates are kept apart for each stage, or for each length of silence."""
    facts = sight.step.facts
    return (
        (silence,)
        if silence
        else (min(facts.clicks, 6), isinstance(sight.step.event, Click), facts.pages > 1)
    )


def _features(task: Task, sight: Sight, silence: int) -> Doubles:
    if task in OFFER_TASKS:
        return sight.offers
    return np.append(sight.moment, [np.log(silence), silence / DAY] if silence else [])[None]


def _shared(task: Task, sight: Sight) -> Doubles:
    """[offer, feature]: what all the offers share. A conditional logit cannot use it, but trees can."""
    return np.tile(np.append(sight.context, task == "choice"), (len(sight.offers), 1))


class Baselines:
    """They learn from `training`, which ends at `cut`. Offers' records are read from all the `histories`."""

    def __init__(
        self, domain: Domain, training: Histories, histories: Histories, cut: int, settings: Settings
    ) -> None:
        self.domain, self._training, self._cut, self._settings = domain, training, cut, settings
        encoding = survey(training, domain, settings.seed, None).in_order(*domain.declared)
        customers = partial(shuffled_journeys, training, domain, settings.seed)
        self.horizons = Horizons(purchase_delays(customers(), cut), domain.idle_days, settings.return_days)
        kinds = Kinds(islice(chain.from_iterable(customers()), _ENOUGH_JOURNEYS))
        self.columns = Columns(encoding, kinds, Records(histories, domain, cut))
        numbers = {each.name: index for index, each in enumerate(self.columns.fields) if not each.levels}
        self.price = numbers.get(settings.price_field)
        self.tasks: list[Task] = []  # those that have been learned
        self.shares: dict[Task, float] = {}  # of the training cases that were used
        self._rates: dict[Task, tuple[dict[tuple[float, ...], float], float]] = {}  # and for other strata
        self._rules: dict[Task, dict[str, Linear]] = {}
        self._logits: dict[Task, Linear] = {}
        self._trees: dict[Task, Trees] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Another process gets what `forecast` needs."""
        return {name: each for name, each in vars(self).items() if name not in ("_training", "_settings")}

    def fit(self, tasks: Collection[Task], progress: Stages) -> None:
        """Learn those of the tasks that the training events have enough of."""
        memory.release()
        examples = self._collect({*tasks, "click"} if "choice" in tasks else set(tasks), progress)
        for task in sorted(tasks, key=OFFER_TASKS.__contains__):  # offers need the room that the rest leave
            progress(f"Fitting the {task} baselines", 0.0)
            share = examples[task].share
            if task in OFFER_TASKS:
                learned = self._fit_offers(task, examples)
            else:
                learned = self._fit_binary(task, examples.pop(task))
            if learned:
                self.shares[task] = share
        self.tasks = [task for task in tasks if task in self.shares]
        del examples
        memory.release()

    def forecast(self, task: Task, sight: Sight, silence: int = 0) -> dict[str, Doubles]:
        """Each baseline's chance of a yes, or of each offer."""
        listed, features = task in OFFER_TASKS, _features(task, sight, silence)
        if listed:
            ranks = sight.rules(self.price)
            scores = {name: rule.scores(ranks[name]) for name, rule in self._rules[task].items()}
        else:
            rates, overall = self._rates[task]
            scores = {
                "recency" if silence else "base rate": np.array(
                    [rates.get(_stratum(sight, silence), overall)]
                )
            }
        scores["logit"] = self._logits[task].scores(features)
        if task in self._trees:
            wide = np.hstack((features, _shared(task, sight))) if listed else features
            scores["lightgbm"] = self._trees[task].scores(wide)
        return {name: chances(each, listed) for name, each in scores.items()}

    def _collect(self, tasks: set[Task], progress: Stages) -> dict[Task, Examples]:
        examples = {task: Examples() for task in tasks}
        rng = random.Random(self._settings.seed)
        for customer, journeys in enumerate(
            shuffled_journeys(self._training, self.domain, self._settings.seed)
        ):
            asked = cases(journeys, self.horizons, self._cut)
            for sight in sights(journeys, self.columns):
                for case in asked.get(sight.step.event.key, ()):
                    if case.task in tasks and (lot := rng.random()) < examples[case.task].share:
                        examples[case.task].add(*self._example(case, sight, customer, lot))
            progress("Making the baselines' features", (customer + 1) / len(self._training))
        return examples

    def _example(
        self, case: Case, sight: Sight, customer: int, lot: float
    ) -> tuple[Example, dict[str, Doubles]]:
        features, stratum = _features(case.task, sight, case.silence), _stratum(sight, case.silence)
        tables = {"features": features}
        if case.listed:
            tables |= {"shared": _shared(case.task, sight), **sight.rules(self.price)}
        seen = max(case.seen, 1e-3)
        return Example(lot, customer, case.outcome, seen, case.place, stratum, len(features)), tables

    def _fit_binary(self, task: Task, examples: Examples) -> bool:
        """False if there are too few cases."""
        rows = examples.rows
        yes = Counter(row.stratum for row in rows if row.outcome)
        if min(yes.total(), sum(row.seen for row in rows if not row.outcome)) < LEAST_CASES:
            return False
        customers, outcomes = np.array([(row.customer, row.outcome) for row in rows]).T
        seen, places = np.array([(row.seen, row.place) for row in rows]).T
        # A journey's moments share one purchase, so at equal weights a few long ones would decide the fit.
        # This weight is known at the time. One over the journey's final length would bias the forecasts.
        problem = Binary(customers, outcomes, seen, 1 / places)
        features = examples.tables()["features"]
        exposure: dict[tuple[float, ...], float] = {}
        for row in rows:
            exposure[row.stratum] = exposure.get(row.stratum, 0.0) + row.seen
        overall = float(chances(np.array(problem.start), False))
        # Each is drawn toward the overall rate by the weight of a few cases.
        rates = {
            each: min((yes[each] + 4 * overall) / (total + 4), 0.999) for each, total in exposure.items()
        }
        self._rates[task] = {each: float(logit(rate)) for each, rate in rates.items()}, problem.start
        self._logits[task] = fit_logit(problem, features)
        self._fit_trees(task, problem, features, np.ones(len(rows), bool))
        return True

    def _fit_offers(self, task: Task, examples: dict[Task, Examples]) -> bool:
        """Clicks tell of what will be bought: the logit starts from theirs, and the trees learn from both."""
        if len(examples[task].rows) < LEAST_CASES:
            return False
        problem = lists_of(examples[task].rows)
        self._rules[task] = {
            name: fit_ranks(problem, table)
            for name, table in examples[task].tables().items()
            if name not in ("features", "shared")
        }
        sources: list[Task] = (
            ["click", task] if task == "choice" and len(examples["click"].rows) >= LEAST_CASES else [task]
        )
        tables, toward = [examples[source].tables() for source in sources], None
        for source, own in zip(sources, tables, strict=True):
            if source not in self._logits:
                self._logits[source] = fit_logit(lists_of(examples[source].rows), own["features"], toward)
            toward = self._logits[source]
        if self._settings.lightgbm:
            problem = lists_of([row for source in sources for row in examples[source].rows])
            features = np.block([[own["features"], own["shared"]] for own in tables])
            judged = np.array([source == task for source in sources for _ in examples[source].rows])
            self._fit_trees(task, problem, features, judged)
        return True

    def _fit_trees(self, task: Task, problem: Problem, features: Singles, judged: Flags) -> None:
        settings = self._settings
        if settings.lightgbm:
            self._trees[task] = fit_trees(
                settings.lightgbm, problem, features, judged, settings.seed, settings.threads
            )
