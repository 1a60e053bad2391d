import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit

from model.visits import durations
from model.visits.returns import Absences, Returns, returns_likelihood


def by_integration(back, quick, shape, scale, earlier, seconds, returned):
    """Integrate the rate out numerically, in hours."""

    def mass(last):
        def joint(rate):
            prior = [stats.gamma.pdf(rate, a, scale=1 / s) for a, s in zip(shape, scale, strict=True)]
            past = np.prod([rate * np.exp(-rate * gap) for gap in earlier])
            return (quick * prior[0] + (1 - quick) * prior[1]) * past * last(rate)

        return integrate.quad(joint, 0, 20, points=[0.01, 0.1, 1], epsabs=0, limit=200)[0]

    timing = mass(lambda rate: rate**returned * np.exp(-rate * seconds)) / mass(lambda rate: 1)
    return back * timing + (1 - returned) * (1 - back)


@pytest.mark.parametrize("returned", [True, False])
@pytest.mark.parametrize("earlier", [[], [2.0], [30.0, 70.0]])
def test_likelihood_is_the_integral_over_the_rate(earlier, returned):
    shape, scale = np.array([2.0, 1.3]), np.array([4.0, 150.0])
    packed = np.r_[0.3, -0.4, 0, np.log(shape), np.log(scale / shape), 0]
    absences = Absences(*(np.array([x]) for x in (9.0, returned, len(earlier), sum(earlier))))
    value, _ = returns_likelihood(np.ones((1, 1)), absences)(packed)
    expected = by_integration(expit(0.3), expit(-0.4), shape, scale, earlier, 9.0, returned)
    assert np.exp(value) == pytest.approx(expected, rel=1e-6)


def test_gradient_matches_differences():
    rng = np.random.default_rng(0)
    count = rng.integers(0, 4, 60)
    absences = Absences(rng.exponential(20, 60), rng.random(60) < 0.5, count, count * rng.exponential(9, 60))
    likelihood = returns_likelihood(rng.standard_normal((60, 3)), absences)
    at = rng.normal(0, 0.5, 14) + np.r_[np.zeros(11), 1, 4, 0]
    numeric = optimize.approx_fprime(at, lambda packed: likelihood(packed)[0], 1e-7)
    np.testing.assert_allclose(likelihood(at)[1]()[0], numeric, atol=1e-4)


def test_crossed_segments_are_relabelled():
    crossed = Returns.of(np.r_[0, 0.7, 0, 0, 1, 9, 2, 0])
    fixed = crossed.quick_first()
    assert fixed.quick == -0.7
    assert fixed.scale.tolist() == crossed.scale.tolist()[::-1]
    assert fixed.quick_first() is fixed


def test_page_rates_allow_for_the_cut_at_the_visit_gap():
    seconds = np.random.default_rng(0).exponential(900, 40_000)
    seconds = seconds[seconds < 1800]
    rates = durations.fit_rates(np.zeros(len(seconds), int), seconds, np.ones(len(seconds)))
    assert seconds.mean() < 650
    np.testing.assert_allclose(1 / rates, 900, rtol=0.04)
