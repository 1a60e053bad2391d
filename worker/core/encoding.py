"""How a domain's fields become numbers. It is learned at each refit and stored with the model."""

import math
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from model.calibration.columns import Schema
from model.spec import design
from model.spec.arrays import MAX_NUMBER, Doubles, Singles
from model.spec.history import BOUGHT, CLICKED, COMMON_ACTIVITIES, OTHER_ACTION, OTHER_PAGE
from model.spec.shape import QueryKind, Shape
from worker.core.identity import Identity
from worker.domain.cells import digest
from worker.domain.memo import Memo
from worker.events.reading import PageReading, Value

OTHER = "(other)"
"""The level that stands for rare and unseen ones."""

_OFFER_KINDS = {
    "binary": design.BINARY,
    "category": design.CATEGORY,
    "number": design.NUMBER,
    "log_gap": design.LOG_GAP,
}
_QUERY_KINDS = {
    "binary": QueryKind.CATEGORY,
    "category": QueryKind.CATEGORY,
    "real": QueryKind.REAL,
    "positive": QueryKind.POSITIVE,
}
COVARIATE_LEVELS = 6
"""The regressions tell apart at least so many of a query category's levels, beside its reference."""


@dataclass(frozen=True)
class Field:
    """A query or offer field. One that never varied is kept, but `used` is false and the model ignores it."""

    name: str
    kind: str
    used: bool
    centre: float = 0.0  # of a number; of log(1 + x) for a positive; a binary's share
    scale: float = 1.0
    mean: float = 1.0  # of a positive
    levels: tuple[str, ...] = ()  # the reference level first, then by falling frequency
    whole: bool = False
    least: float = -MAX_NUMBER  # an offer's number below this is a placeholder, and counts as missing
    probability: bool = False  # a number that lies between 0 and 1
    covariate_levels: int = COVARIATE_LEVELS

    @cached_property
    def codes(self) -> dict[Value, float]:
        return {None: math.nan} | {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def unseen(self) -> float:
        return self.codes.get(OTHER, math.nan)

    @property
    def level_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]

    @property
    def attributes(self) -> list[str]:
        """An offer field's columns in the model."""
        if not self.used:
            return []
        return self.level_names[1:] if self.kind == "category" else [self.name]

    @property
    def parameters(self) -> list[str]:
        """A query field's parameters in each context."""
        if self.kind == "binary":
            return [f"{self.name}=false", f"{self.name}=true"]
        return self.level_names if self.kind == "category" else [self.name]

    def variable(self, value: Value) -> float:
        """A query value as the journey model reads it."""
        if self.kind == "category":
            return self.codes.get(value, self.unseen)
        if value is None or isinstance(value, str):
            return math.nan
        if self.kind == "real":
            return min(max((value - self.centre) / self.scale, -6.0), 6.0)
        if self.kind == "positive":
            return min(value / self.mean, 20.0) if value >= 0 else math.nan
        return value

    @property
    def covariate_names(self) -> list[str]:
        return self.level_names[1 : 1 + self.covariate_levels] if self.kind == "category" else [self.name]

    def covariates(self, value: Value) -> bytes:
        """A query value as the regressions read it, in doubles."""
        if self.kind == "category":
            return array(
                "d", [value == level for level in self.levels[1 : 1 + self.covariate_levels]]
            ).tobytes()
        if value is None or isinstance(value, str):
            return bytes(8)
        if self.probability:  # such as another model's score
            value = min(max(value, 1e-5), 1 - 1e-5)
            return array("d", [math.log(value / (1 - value))]).tobytes()
        if self.kind == "positive":
            value = math.log1p(max(value, 0.0))
        return array("d", [min(max((value - self.centre) / self.scale, -4.0), 4.0)]).tobytes()


@dataclass(frozen=True)
class Encoding:
    query: tuple[Field, ...]  # by name, like a search's values
    offer: tuple[Field, ...]  # in the order of the model's attributes
    page_types: tuple[str, ...]  # an unseen type counts as the first
    filters: tuple[str, ...]
    clicks: bool  # whether the site logs clicks on listed offers
    purchases: bool
    itemised: bool  # whether its purchases say which listed offer was bought
    query_order: tuple[str, ...] = ()  # that of the model's variables, if not by name
    actions: tuple[str, ...] = ()  # the names that the model tells apart
    engaging: tuple[str, ...] = ()  # those that count as choosing their offer from its list
    page_kinds: tuple[str, ...] = ()  # the page types that it counts, with or without offers
    identity: Identity = "id"

    @cached_property
    def attributes(self) -> list[str]:
        return [name for field in self.offer for name in field.attributes]

    @cached_property
    def references(self) -> list[str]:
        """Attributes whose preference is zero by definition: reference levels and constant fields."""
        return [
            name
            for field in self.offer
            for name in (
                field.level_names[:1] if field.kind == "category" else [field.name] * (not field.used)
            )
        ]

    @cached_property
    def scales(self) -> Singles:
        """Units of each attribute's field in one unit of the model."""
        return np.array([field.scale for field in self.offer for _ in field.attributes], np.float32)

    @cached_property
    def variables(self) -> list[Field]:
        fields = {field.name: field for field in self.query}
        return [fields[name] for name in self.query_order or fields if fields[name].used]

    @cached_property
    def schema(self) -> Schema:
        layout, first = np.zeros(len(self.offer), design.FIELD), 0
        sources = sorted(field.name for field in self.offer)  # as a domain's reading lays them out
        for at, field in enumerate(self.offer):
            digests = np.pad(list(map(digest, field.levels)), (0, design.MAX_LEVELS - len(field.levels)))
            place = _OFFER_KINDS[field.kind], sources.index(field.name), first, len(field.attributes)
            numbers = field.centre, field.scale, field.least, field.whole
            layout[at] = *place, *numbers, field.unseen, len(field.levels), digests
            first += len(field.attributes)
        covariates = [name for field in self.variables for name in field.covariate_names]
        fields, shares = (
            [each.name for each in self.offer],
            [each.name for each in self.offer if each.probability],
        )
        choosing = np.isin(range(len(self._activities)), [CLICKED, BOUGHT, *map(self.action, self.engaging)])
        return Schema(
            layout,
            fields,
            self.attributes,
            covariates,
            self.itemised,
            list(self._activities),
            choosing,
            shares,
        )

    def in_order(self, query: Sequence[str], offer: Sequence[str]) -> "Encoding":
        """With its fields in the order of these names."""
        ordered = sorted(self.offer, key=lambda field: offer.index(field.name))
        return replace(self, offer=tuple(ordered), query_order=tuple(query))

    def shape(self, variant: str) -> Shape:
        return Shape(
            attributes=len(self.attributes),
            page_types=len(self.page_types),
            filters=len(self.filters),
            query_kinds=tuple(_QUERY_KINDS[field.kind] for field in self.variables),
            query_widths=tuple(len(field.parameters) for field in self.variables),
            clicks=self.clicks and variant != "no-clicks",
            purchases=self.purchases,
            contexts=variant != "no-context",
            customers=variant != "no-cookies",
            has_carry_over=self.clicks and self.purchases and self.itemised and variant != "no-clicks",
        )

    def encode_query(self, values: list[Value]) -> Doubles:
        return np.array([field.variable(values[source]) for field, source, _ in self._query_readers])

    def covariates(self, values: list[Value]) -> bytes:
        """As doubles."""
        return b"".join([packed(values[source]) for _, source, packed in self._query_readers])

    @cached_property
    def _query_readers(self) -> list[tuple[Field, int, Callable[[Value], bytes]]]:
        """Most fields take few values, so their covariates are looked up."""
        return [(field, self.query.index(field), Memo(field.covariates).one) for field in self.variables]

    @cached_property
    def _activities(self) -> dict[str, int]:
        own = [f"action {name}" for name in self.actions] + [f"page {name}" for name in self.page_kinds]
        return {name: code for code, name in enumerate((*COMMON_ACTIVITIES, *own))}

    def action(self, name: str) -> int:
        """Its activity."""
        return self._activities.get(f"action {name}", OTHER_ACTION)

    def page_kind(self, page_type: str) -> int:
        """Its activity."""
        return self._activities.get(f"page {page_type}", OTHER_PAGE)

    def page_type(self, name: str) -> int:
        return self.page_types.index(name) if name in self.page_types else 0

    def filters_in(self, names: list[str]) -> list[int]:
        return [index for index, name in enumerate(self.filters) if name in names]

    def table(self, page: PageReading) -> Singles:
        """A page's offers, as a table of `model.spec.design`."""
        leg = design.LONE_SECOND_LEG if page.second_leg else design.FIRST_LEG
        return design.read(self.schema.layout, page.cells, page.size, leg)

    def expand(self, table: Singles) -> Singles:
        return design.expand(table, self.schema.layout, len(self.attributes))
