"""Learning the encoding from a sample of journeys."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from model.spec.arrays import MAX_NUMBER, Doubles
from model.spec.design import MAX_LEVELS
from worker.common.errors import SojournError
from worker.core.encoding import COVARIATE_LEVELS, Encoding, Field
from worker.core.identity import IdentitySurvey
from worker.core.journeys.history import Histories, shuffled_journeys
from worker.core.training.actions import ActionSurvey
from worker.core.training.names import Names
from worker.domain.domain import Domain
from worker.events.event import Action, PageView
from worker.events.reading import Value

MIN_JOURNEYS = 100
MAX_ATTRIBUTES = 128
MAX_PAGE_TYPES = 6
MAX_FILTERS = 8

_FURTHER_LEVELS = 32  # that the regressions tell apart, over all query categories
_FURTHER_LEVEL_CUSTOMERS = 100
_ENOUGH_PAGES = 20_000
_ENOUGH_ACTIONS = 100
_ENOUGH_OFFERS = 500_000
_MOST_PLACEHOLDERS = 0.1  # as a share of the values of a field


def survey(histories: Histories, domain: Domain, seed: int, previous: Encoding | None) -> Encoding:
    """Reads customers in a seeded order, until it has seen enough of everything."""
    queries: list[list[Value]] = []
    offers = _Offers(domain)
    page_types, filters, actions, identities = Names(), Names(), ActionSurvey(), IdentitySurvey()
    searchers: list[int] = []  # the customer behind each query
    chosen: Counter[str | None] = Counter()  # listed offers that were acted on, by name, or clicked
    pages = purchases = itemised = 0
    customers = enumerate(shuffled_journeys(histories, domain, seed))
    for customer, journey in ((customer, each) for customer, journeys in customers for each in journeys):
        queries.append(journey.search.values)
        searchers.append(customer)
        actions.add(customer, journey)
        filters.add(customer, (name for step in journey.pages for name in step.shown.filters))
        for step in journey.steps:
            chosen[step.event.name if isinstance(step.event, Action) else None] += step.offer >= 0
            pages += isinstance(step.event, PageView)
            if isinstance(step.event, PageView) and step.page.size:
                page_types.add(customer, [step.page.page_type])
                offers.add(customer, step.event)
                identities.add(customer, step.page)
        if journey.purchase:
            purchases += 1
            itemised += journey.purchase.offer >= 0
        if pages >= _ENOUGH_PAGES and min(chosen.total(), purchases, len(queries)) >= _ENOUGH_ACTIONS:
            break
    if len(queries) < MIN_JOURNEYS:
        raise SojournError(
            f"A model needs at least {MIN_JOURNEYS} journeys, and there are {len(queries)}. "
            "Load more events first."
        )
    columns = list(zip(*queries, strict=True))
    if (
        (domain.query or domain.offer)
        and not offers.any_value()
        and all(v is None for c in columns for v in c)
    ):
        raise SojournError(
            f"None of the fields that the domain '{domain.name}' declares appears in the stored events. "
            "Set SOJOURN_DOMAIN to a domain file for this site: `sojourn validate` suggests one."
        )
    references = {} if previous is None else {f.name: f.levels[:1] for f in previous.offer}
    return Encoding(
        query=_query_fields(domain, columns, searchers),
        offer=offers.fields(references),
        page_types=tuple(page_types.commonest(MAX_PAGE_TYPES, page_types.occurrences)) or ("",),
        filters=tuple(sorted(filters.commonest(MAX_FILTERS, filters.customers))),
        clicks=any(chosen[name] for name in (None, *actions.engaging())),
        purchases=purchases > 0,
        itemised=2 * itemised >= purchases,
        actions=actions.actions(),
        engaging=actions.engaging(),
        page_kinds=actions.page_kinds(),
        identity=identities.result(),
    )


class _Offers:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._count = 0
        self._levels = {name: Names() for name in domain.offer}
        self._numbers: dict[str, list[Doubles]] = {name: [np.empty(0)] for name in domain.offer}

    def add(self, customer: int, page: PageView) -> None:
        if self._count >= _ENOUGH_OFFERS:
            return
        self._count += len(page.offer_ids)
        for name, values in self._domain.fields(page).items():
            kind = self._domain.offer[name]
            if kind == "category":
                self._levels[name].add(customer, values)
                continue
            self._numbers[name].append(_present(values))

    def any_value(self) -> bool:
        levels = any(names.occurrences for names in self._levels.values())
        return levels or any(part.size for parts in self._numbers.values() for part in parts)

    def fields(self, references: dict[str, tuple[str, ...]]) -> tuple[Field, ...]:
        """With as many levels for each category as the limit on attributes allows."""
        plain = {
            name: _number_field(name, kind, self._numbers[name], name in self._domain.whole)
            for name, kind in self._domain.offer.items()
            if kind != "category"
        }
        for most in range(MAX_LEVELS, 1, -1):
            fields = tuple(
                plain.get(name) or self._category(name, most, references.get(name, ()))
                for name in self._domain.offer
            )
            if sum(len(field.attributes) for field in fields) <= MAX_ATTRIBUTES:
                break
        return fields

    def _category(self, name: str, most: int, reference: tuple[str, ...]) -> Field:
        # Keeping the last model's reference level keeps the meaning of the other levels' preferences.
        names = self._levels[name]
        levels = tuple(
            sorted(names.levels(most, names.occurrences), key=lambda level: level not in reference)
        )
        return Field(name, "category", len(levels) > 1, levels=levels, whole=name in self._domain.whole)


def _query_fields(
    domain: Domain, columns: list[tuple[Value, ...]], searchers: list[int]
) -> tuple[Field, ...]:
    """Beyond each category's first few levels, the commonest of all get covariates too."""
    fields, further = [], []
    for (name, kind), values in zip(domain.query.items(), columns, strict=True):
        if kind != "category":
            fields.append(_query_number(name, kind, values))
            continue
        names = Names()
        for customer, value in zip(searchers, values, strict=True):
            names.add(customer, [value])
        levels = names.levels(MAX_LEVELS, names.customers)
        fields.append(Field(name, kind, len(levels) > 1, levels=levels))
        further += [(names.customers[level], name) for level in levels[1 + COVARIATE_LEVELS :]]
    commonest = sorted(further, reverse=True)[:_FURTHER_LEVELS]
    more = Counter(name for customers, name in commonest if customers >= _FURTHER_LEVEL_CUSTOMERS)
    return tuple(replace(each, covariate_levels=COVARIATE_LEVELS + more[each.name]) for each in fields)


def _query_number(name: str, kind: str, values: tuple[Value, ...]) -> Field:
    numbers = _present(values)
    if kind == "positive":
        numbers = numbers[numbers >= 0]
    if np.unique(numbers).size < 2:
        return Field(name, kind, False)
    if _are_probabilities(numbers) and kind == "real":
        return Field(name, kind, True, *_centre_and_scale(numbers), probability=True)
    if kind == "positive":
        return Field(
            name, kind, True, *_centre_and_scale(np.log1p(numbers)), mean=_centre_and_scale(numbers)[0]
        )
    return Field(name, kind, True, *_centre_and_scale(numbers))


def _number_field(name: str, kind: str, lists: list[Doubles], whole: bool) -> Field:
    numbers = np.concatenate(lists)
    if kind == "binary":  # absent counts as false, so a flag that is only ever sent as true still varies
        return Field(name, kind, bool(numbers.any()), whole=whole)
    probability = _are_probabilities(numbers)
    least = -MAX_NUMBER if probability else _least_plausible(numbers)
    lists = [kept for each in lists if (kept := each[each >= least]).size]
    if kind == "log_gap":
        lists = [np.log1p(each - each.min()) for each in lists]
    if np.unique(numbers := np.concatenate([numbers[:0], *lists])).size < 2:
        return Field(name, kind, False)
    return Field(
        name, kind, True, *_centre_and_scale(numbers), whole=whole, least=least, probability=probability
    )


def _are_probabilities(numbers: Doubles) -> bool:
    return np.unique(numbers).size > 20 and 0 <= numbers.min() <= numbers.max() <= 1


def _least_plausible(numbers: Doubles) -> float:
    """A price of 0, -1 or 0.01 is a placeholder, where nearly all of a field's values are far above zero."""
    positive, others = numbers[numbers > 0], numbers[numbers <= 0]
    if not positive.size or others.size > _MOST_PLACEHOLDERS * numbers.size or np.unique(others).size > 3:
        return -MAX_NUMBER
    low, usual = np.quantile(positive, [0.01, 0.5])
    is_count = low <= 1 and usual < 10  # zero is then an ordinary value, as of stops or reviews
    return -MAX_NUMBER if is_count else float(low / 10)


def _present(values: Iterable[Value]) -> Doubles:
    numbers = np.array(values, np.float64)
    return np.clip(numbers[~np.isnan(numbers)], -1e30, 1e30)


def _centre_and_scale(numbers: Doubles) -> tuple[float, float]:
    """The mean and standard deviation, after pulling in the wildest values, such as a price of 99999999."""
    tamed = np.clip(numbers, *np.quantile(numbers, [0.005, 0.995]))
    if tamed.min() == tamed.max():
        tamed = numbers
    return float(tamed.mean()), max(float(tamed.std()), 1e-20)
