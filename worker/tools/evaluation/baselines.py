"""The rivals: simple rules, a logit and LightGBM, each fitted on the events that the model was fitted on."""

import random
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from types import ModuleType
from typing import Any, NamedTuple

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
from worker.tools.evaluation.features import Sight, sights
from worker.tools.evaluation.logit import Linear, fit_logit, fit_ranks
from worker.tools.evaluation.problems import Binary, Lists, Problem, chances
from worker.tools.evaluation.records import Records
from worker.tools.evaluation.shelf import Columns
from worker.tools.evaluation.trees import Trees, fit_trees

MAX_VALUES = 45_000_000
"""Feature values kept for one task: 180 MB. Past this, its cases are thinned at random."""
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


class _Example(NamedTuple):
    lot: float
    customer: int
    outcome: int
    seen: float
    place: int
    stratum: tuple[float, ...]
    features: Singles  # a row for the moment, or one for each offer
    context: Singles  # what all the offers share
    rules: dict[str, Singles]

    @property
    def size(self) -> int:
        return self.features.size + len(self.features) * self.context.size


@dataclass
class _Examples:
    rows: list[_Example] = field(default_factory=list)
    share: float = 1.0  # of the cases, which are those whose lot is below it
    size: int = 0

    def add(self, example: _Example) -> None:
        self.rows.append(example)
        self.size += example.size
        while self.size > MAX_VALUES:
            self.share *= 0.9
            self.rows = [row for row in self.rows if row.lot < self.share]
            self.size = sum(row.size for row in self.rows)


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


def _lists(rows: list[_Example]) -> Lists:
    return Lists(*np.array([(row.customer, row.outcome, len(row.features)) for row in rows]).T)


def _with_context(offers: np.ndarray, context: np.ndarray, task: Task) -> Singles:
    """A conditional logit cannot use what all offers share, but trees can."""
    shared = np.append(context, task == "choice")
    return np.hstack((offers, np.broadcast_to(shared, (len(offers), shared.size))), dtype=np.float32)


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
        rows = {task: each.rows for task, each in examples.items()}
        for task in tasks:
            progress(f"Fitting the {task} baselines", 0.0)
            if task in OFFER_TASKS:
                if len(rows[task]) < LEAST_CASES:
                    continue
                self._fit_offers(task, rows)
            else:
                yes = sum(row.outcome for row in rows[task])
                if min(yes, sum(row.seen for row in rows[task] if not row.outcome)) < LEAST_CASES:
                    continue
                self._fit_binary(task, rows[task])
            self.tasks.append(task)
            self.shares[task] = examples[task].share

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
            wide = _with_context(features, sight.context, task) if listed else features
            scores["lightgbm"] = self._trees[task].scores(wide)
        return {name: chances(each, listed) for name, each in scores.items()}

    def _collect(self, tasks: set[Task], progress: Stages) -> dict[Task, _Examples]:
        examples = {task: _Examples() for task in tasks}
        rng = random.Random(self._settings.seed)
        for customer, journeys in enumerate(
            shuffled_journeys(self._training, self.domain, self._settings.seed)
        ):
            asked = cases(journeys, self.horizons, self._cut)
            for sight in sights(journeys, self.columns):
                for case in asked.get(sight.step.event.key, ()):
                    if case.task in tasks and (lot := rng.random()) < examples[case.task].share:
                        examples[case.task].add(self._example(case, sight, customer, lot))
            progress("Making the baselines' features", (customer + 1) / len(self._training))
        return examples

    def _example(self, case: Case, sight: Sight, customer: int, lot: float) -> _Example:
        context, rules = (sight.context, sight.rules(self.price)) if case.listed else (np.empty(0), {})
        return _Example(
            lot,
            customer,
            case.outcome,
            max(case.seen, 1e-3),
            case.place,
            _stratum(sight, case.silence),
            _features(case.task, sight, case.silence).astype(np.float32),
            context.astype(np.float32),
            {name: each.astype(np.float32) for name, each in rules.items()},
        )

    def _fit_binary(self, task: Task, rows: list[_Example]) -> None:
        customers, outcomes = np.array([(row.customer, row.outcome) for row in rows]).T
        seen, places = np.array([(row.seen, row.place) for row in rows]).T
        # A journey's moments share one purchase, so at equal weights a few long ones would decide the fit.
        # This weight is known at the time. One over the journey's final length would bias the forecasts.
        problem = Binary(customers, outcomes, seen, 1 / places)
        features = np.concatenate([row.features for row in rows])
        yes = Counter(row.stratum for row in rows if row.outcome)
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

    def _fit_offers(self, task: Task, rows: dict[Task, list[_Example]]) -> None:
        """Clicks tell of what will be bought: the logit starts from theirs, and the trees learn from both."""
        own, problem = rows[task], _lists(rows[task])
        self._rules[task] = {
            name: fit_ranks(problem, np.concatenate([row.rules[name] for row in own]))
            for name in own[0].rules
        }
        sources: list[Task] = (
            ["click", task] if task == "choice" and len(rows["click"]) >= LEAST_CASES else [task]
        )
        toward = None
        for source in sources:
            if source not in self._logits:
                features = np.concatenate([row.features for row in rows[source]])
                self._logits[source] = fit_logit(_lists(rows[source]), features, toward)
            toward = self._logits[source]
        if self._settings.lightgbm:
            pooled = [(row, source) for source in sources for row in rows[source]]
            problem = _lists([row for row, _ in pooled])
            features = np.empty(
                (problem.starts[-1], own[0].features.shape[1] + own[0].context.size + 1), np.float32
            )
            for start, (row, source) in zip(problem.starts, pooled, strict=False):
                features[start : start + len(row.features)] = _with_context(row.features, row.context, source)
            self._fit_trees(task, problem, features, np.array([source == task for _, source in pooled]))

    def _fit_trees(self, task: Task, problem: Problem, features: Singles, judged: Flags) -> None:
        settings = self._settings
        if settings.lightgbm:
            self._trees[task] = fit_trees(
                settings.lightgbm, problem, features, judged, settings.seed, settings.threads
            )
