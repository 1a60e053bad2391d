"""What every update works on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from model.gibbs.curvature import Curvature
from model.gibbs.generalised_hmc import HmcState, LogDensity
from model.gibbs.likelihood import Fit, Likelihood, Part, add_rows
from model.gibbs.priors import Priors
from model.gibbs.state import State
from model.spec.arrays import Doubles, Flags, Singles


@dataclass
class Chain:
    likelihood: Likelihood
    priors: Priors
    state: State
    curvature: Curvature
    random: np.random.Generator
    sweeps: int = 0
    gain: float = 0.0
    """How fast the step sizes adapt."""
    hmc_states: dict[str, HmcState] = field(default_factory=dict)
    fit: Fit = field(init=False)
    """Always that of `state`, so that an update costs one pass: at its proposal."""

    def __post_init__(self) -> None:
        self.shape = self.likelihood.shape
        self.fit = self.likelihood.evaluate(self.state)

    def restart(self) -> None:
        """Catch up with a state whose contexts were replaced."""
        self.hmc_states.pop("theta", None)
        self.curvature = Curvature.blank(self.likelihood, len(self.state.weights))
        self.curvature.measure(self.likelihood, self.state, share=1.0)
        self.fit = self.likelihood.evaluate(self.state)

    def hmc_state(self, name: str, position: Doubles) -> HmcState:
        if name not in self.hmc_states:
            self.hmc_states[name] = HmcState.start(self.random, *position.shape)
        return self.hmc_states[name]

    def hmc_step(
        self,
        name: str,
        factors: Singles,
        position: Doubles,
        place: Callable[[Doubles], State],
        log_density: Callable[[State, Fit], LogDensity],
        fit: Fit | None = None,
        parts: Part = Part.ALL,
    ) -> tuple[Flags, State, Fit]:
        """Try one step of generalised HMC, and return who accepted, the proposed state and its fit.

        `position` is [unit, vector, width], `place` gives the state at a position, and `log_density`
        the target there. Where only some `parts` of the likelihood change, `fit` is theirs at present.
        """
        hmc = self.hmc_state(name, position)
        state, tried = self.state, self.fit if fit is None else fit

        def density(proposal: Doubles) -> LogDensity:
            nonlocal state, tried
            state = place(proposal)
            tried = self.likelihood.evaluate(state, parts)
            return log_density(state, tried)

        accepted = hmc.step(self.random, factors, position, log_density(state, tried), density, self.gain)
        return accepted, state, tried

    def query_sums(self) -> Doubles:
        """[context, statistic]: over its journeys."""
        sums = np.zeros((len(self.state.weights), self.likelihood.statistics.shape[1]))
        add_rows(self.likelihood.statistics, self.state.context, sums)
        return sums

    def accepts(self, log_ratio: Doubles) -> Flags:
        return self.random.standard_exponential(np.shape(log_ratio)) > -log_ratio

    def normal(self, precision: Doubles, information_vector: Doubles) -> Doubles:
        """A draw with this precision and the mean precision⁻¹ information_vector."""
        noise = np.linalg.cholesky(precision) @ self.random.standard_normal(len(information_vector))
        return np.linalg.solve(precision, information_vector + noise).astype(float)
