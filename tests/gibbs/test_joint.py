"""Every update keeps the joint distribution, and the test notices when one is broken."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from model.gibbs import generalised_hmc, hierarchy, mixture, preferences
from model.gibbs.chain import Chain
from model.gibbs.sweep import updates
from tests.gibbs.joint import PRIORS, SHAPE, blind_curvature, draw_joint, shifts

LIMIT = 4.5
"""Of |z|. Sound updates pass some 700 comparisons with a chance of 99.5%."""
REPLICATES = 2500
UPDATES = {update.__name__: update for update in updates(SHAPE)}
VARIANTS = ["contexts", "clicks", "purchases", "customers"]


def assert_kept(scores):
    assert {name: round(score, 1) for name, score in scores.items() if not abs(score) < LIMIT} == {}


def test_a_sweep_keeps_the_joint_distribution_and_moves_everything():
    scores, moved = shifts(updates(SHAPE), replicates=250, repeats=2)
    assert_kept(scores)
    assert min(moved.values()) > 0.25


@pytest.mark.parametrize("dropped", [None, *VARIANTS])
def test_the_chain_always_holds_the_fit_of_its_state(dropped):
    shape = replace(SHAPE, **{dropped: False}) if dropped else SHAPE
    random = np.random.default_rng(1)
    state, likelihood = draw_joint(random, shape)
    chain = Chain(likelihood, PRIORS, state, blind_curvature(shape), random)
    for update in updates(shape) * 10:
        update(chain)
        fresh = likelihood.evaluate(chain.state)
        assert np.allclose(chain.fit.log, fresh.log, atol=1e-4), update.__name__
        assert np.allclose(chain.fit.gradient, fresh.gradient, atol=1e-3), update.__name__


@pytest.mark.statistical
@pytest.mark.parametrize("name", UPDATES)
def test_each_update_keeps_the_joint_distribution(name):
    scores, moved = shifts([UPDATES[name]], REPLICATES)
    assert_kept(scores)
    assert max(moved.values()) > 0.5


@pytest.mark.statistical
@pytest.mark.parametrize("dropped", [None, *VARIANTS])
def test_many_sweeps_of_each_variant_keep_it(dropped):
    shape = replace(SHAPE, **{dropped: False}) if dropped else SHAPE
    assert_kept(shifts(updates(shape), 400 if dropped else 1200, shape, repeats=5)[0])


FAULTS = [
    ("update_memberships", mixture, " + correction)", ")"),
    ("update_weights", mixture, "np.arange(1, sticks + 1) + later", "np.arange(1, sticks + 1)"),
    ("update_weights", mixture, " + 2 * math.log1p(strength)", ""),
    ("update_queries", mixture, "precision = 1 + count", "precision = 2 + count"),
    ("update_theta", preferences, "log - 0.5 * gap**2", "log - gap**2"),
    ("update_base", hierarchy, "state.counts > 0", "state.counts > 2"),
    ("update_mu", preferences, "log - 0.5 * np.einsum", "0.5 * log - 0.5 * np.einsum"),
    ("update_shift", hierarchy, " - prior * state.centre[personal]", ""),
    ("update_sigma", hierarchy, " - (columns - personal)", ""),
    ("update_population", preferences, "prior = 0.5 * x @ precision @ x", "prior = x @ precision @ x"),
    ("update_factors", preferences, "-0.5 * np.sum(at.factors**2)", "-0.6 * np.sum(at.factors**2)"),
    ("update_rho", preferences, "- 0.5 * x @ precision @ x", "- 0.25 * x @ precision @ x"),
    ("update_loadings", preferences, "log.sum(0) - 0.5 *", "log.sum(0) - 0.25 *"),
    ("update_groups", hierarchy, "priors.confidence + len(values)", "priors.confidence + len(values) - 1"),
]


def broken(module, old, new):
    """A copy of a module with one slip in its source. The sound module's kernels are reused."""
    source = inspect.getsource(module)
    assert source.count(old) == 1
    names = {"__name__": module.__name__}
    exec(compile(source.replace(old, new), module.__file__, "exec"), names)
    names.update({name: value for name, value in vars(module).items() if hasattr(value, "py_func")})
    return names


def test_every_update_has_a_fault_that_applies():
    assert {name for name, module, *slip in FAULTS if name in broken(module, *slip)} == set(UPDATES)


@pytest.mark.statistical
@pytest.mark.parametrize(("name", "module", "old", "new"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_broken_update_fails(name, module, old, new):
    scores, _ = shifts([broken(module, old, new)[name]], REPLICATES)
    assert max(map(abs, scores.values())) > LIMIT


@pytest.mark.parametrize(
    "slip",
    [
        None,
        ("moved, -momentum)", "moved, momentum)"),
        ("slice_variable / ratio", "slice_variable"),
        (" - kinetic", ""),
    ],
)
def test_only_a_sound_leapfrog_step_keeps_a_skewed_target(slip):
    """Many units, each the log of an exponential, with a precision that suits few of them."""
    random, units = np.random.default_rng(0), 50_000
    hmc = (broken(generalised_hmc, *slip)["HmcState"] if slip else generalised_hmc.HmcState).start(
        random, units, 1, 1
    )
    x = np.log(random.standard_exponential(units))

    def density(at):
        proposals.append(at)
        return at - np.exp(at), 1 - np.exp(at)

    for _ in range(25):
        proposals = []
        accepted = hmc.step(random, np.full((units, 1), 0.35, np.float32), x, density(x), density, gain=0.0)
        x = np.where(accepted, proposals[-1], x)
    assert (stats.kstest(np.exp(x), "expon").pvalue > 1e-4) == (slip is None)
