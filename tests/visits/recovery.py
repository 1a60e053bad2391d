"""Planted parameters beside fitted ones."""

import numpy as np

from model.visits import features
from model.visits.fit import design_of
from model.visits.returns import Returns
from model.visits.transitions import fit_transitions
from tests.visits.chain import TERMS


def recovery(chain, moments):
    """Name: the planted value, the estimate, and its posterior sd. All regressors are in play."""
    design = design_of(moments)
    found = fit_transitions(design, moments)
    rng = np.random.default_rng(0)
    returns = [Returns.of(draw) for draw in found.returns.draws(500, rng)]
    logits = {
        "end": found.end.draws(500, rng),
        "buy": found.buy.draws(500, rng),
        "back": np.array([draw.back for draw in returns]),
    }
    columns = [("constant", *features.NAMES).index(term) for term in TERMS]
    draws = {
        f"{name}: {term}": (planted, column)
        for name, coefficients in logits.items()
        for term, planted, column in zip(
            TERMS, getattr(chain, name), design.natural(coefficients).T[columns], strict=True
        )
    }
    for i, segment in enumerate(("quick", "slow")):
        draws[f"log δ {segment}"] = np.log(chain.shape[i]), np.log([draw.shape[i] for draw in returns])
        draws[f"log θ {segment}"] = np.log(chain.scale[i]), np.log([draw.scale[i] for draw in returns])
    odds = design.natural(np.array([draw.quick for draw in returns]))[:, 0]
    draws["log odds of quick"] = np.log(chain.quick / (1 - chain.quick)), odds
    draws["log κ"] = 0.0, np.log([draw.persistence[0] for draw in returns])
    return {name: (planted, column[0], column.std()) for name, (planted, column) in draws.items()}
