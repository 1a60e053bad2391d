import pytest

from tests.journeys.build import guest, hotels
from worker.analysis.evaluation.backtest import Backtest, Plan
from worker.training.fit import Options


@pytest.fixture(scope="session")
def guests():
    return [guest(seed) for seed in range(100)]


@pytest.fixture(scope="session")
def plan():
    return Plan(options=Options(effort=0.02))


@pytest.fixture(scope="session")
def backtest(guests, plan):
    return Backtest(guests, hotels(), plan)


@pytest.fixture(scope="session")
def fitted(backtest):
    return backtest.fit("full")


@pytest.fixture(scope="session")
def baselines(backtest, fitted):
    return backtest.baselines(fitted)
