"""Fitting the stage on replayed forecasts, each paired with what came of it."""

import numpy as np

from model.arrays import Doubles, Singles
from model.stage import features
from model.stage.features import Evidence
from model.stage.regression import fit_binary, fit_choice
from model.stage.stage import Stage

_MAX_VALUES = 25_000_000
"""Feature values kept for one conditional logit: 100 MB."""


class _Binaries:
    def __init__(self) -> None:
        self.features: list[Doubles] = []
        self.rows: list[tuple[float, float, int]] = []

    def add(self, values: Doubles, outcome: bool, visible: float, customer: int) -> None:
        self.features.append(values)
        self.rows.append((outcome, visible, customer))

    def fit(self, groups: np.ndarray, structural: int) -> Doubles:
        outcomes, visible, customers = np.array(self.rows).reshape(-1, 3).T
        values = np.array(self.features).reshape(-1, groups.size)
        return fit_binary(values, outcomes, visible, customers, groups, structural)


class _Choices:
    def __init__(self) -> None:
        self.lists: list[Singles] = []
        self.rows: list[tuple[int, int]] = []
        self.values = 0

    def add(self, values: Singles, chosen: int, customer: int) -> None:
        if self.values < _MAX_VALUES:
            self.lists.append(np.ascontiguousarray(values.T))
            self.rows.append((chosen, customer))
            self.values += values.size

    def fit(self, groups: np.ndarray, prior: Doubles) -> Doubles:
        if not self.lists:
            return prior
        starts = np.cumsum([0, *map(len, self.lists)])
        chosen, customers = np.array(self.rows).T
        values, self.lists = np.concatenate(self.lists), []
        return fit_choice(values, starts, chosen, customers, groups, prior)


class Examples:
    """Every moment of a journey is an example, not only its last: the last click gives away the purchase."""

    def __init__(self, layout: Doubles, attributes: int, covariates: int) -> None:
        self._layout = layout
        self._moment_groups = features.moment_groups(covariates, attributes)
        self._offer_groups = features.offer_groups(layout, attributes)
        self._purchases, self._any_clicks = _Binaries(), _Binaries()
        self._choices, self._clicks = _Choices(), _Choices()

    def add(
        self,
        evidence: Evidence,
        customer: int,
        purchased: bool,
        matured: float,
        bought: int,
        clicked: int | None,
    ) -> None:
        """`matured` is the chance that a purchase, if one is coming, has been seen by now.

        `bought` and `clicked` are the page's offers that were bought and clicked next, or -1. `clicked` is
        None if it is too soon to say.
        """
        moment = features.moment_features(*evidence[:-1])
        self._purchases.add(moment, purchased, max(matured, 1e-3), customer)
        if clicked is not None and len(evidence.table):
            self._any_clicks.add(moment, clicked >= 0, 1.0, customer)
        picks = [(self._choices, bought), (self._clicks, -1 if clicked is None else clicked)]
        if len(evidence.table) > 1 and any(pick >= 0 for _, pick in picks):
            offers = features.offer_features(evidence.facts, *evidence[4:], self._layout)
            for choices, pick in picks:
                if pick >= 0:
                    choices.add(offers, pick, customer)

    def fit(self) -> Stage:
        purchase = self._purchases.fit(self._moment_groups, features.PURCHASE)
        any_click = self._any_clicks.fit(self._moment_groups, features.ANY_CLICK)
        groups = self._offer_groups
        structural = np.eye(groups.size)
        has_choices, has_clicks = bool(self._choices.rows), bool(self._clicks.rows)
        click = self._clicks.fit(groups, structural[features.CLICK])
        choice = self._choices.fit(groups, structural[features.CHOICE])
        # Where a site logs only one of the two, it is the best guide to the other.
        if has_clicks != has_choices:
            choice = click = click if has_clicks else choice
        return Stage(np.array([purchase, any_click]), np.array([choice, click]))
