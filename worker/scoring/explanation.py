"""Why each offer on a page ranks where it does."""

from dataclasses import dataclass

import numpy as np

from model.arrays import Singles
from worker.journeys.tracker import Move
from worker.scoring.inference import Inference
from worker.scoring.state import State


@dataclass(frozen=True)
class Explanation:
    attributes: list[str]
    contributions: Singles  # [offer, attribute]: expected utility, against the page's average offer
    position: Singles  # [offer]: what its place in the list adds to log p_choice, against the average place
    p_preference: Singles  # [offer]: p_choice if every offer had the same place

    @classmethod
    def of(cls, inference: Inference, state: State, move: Move) -> "Explanation":
        belief, _, _, evidence = inference.expect(state, move)
        model, matrix = inference.model, evidence.matrix
        layout, draws = model.encoding.layout, model.draws
        contributions = (matrix - matrix.sum(axis=0) / max(len(matrix), 1)) * belief.mean[:-1]
        in_clicks = float(belief.contexts @ draws.theta[:, :, draws.shape.position].mean(axis=0))
        position = model.stage.position_pull(evidence, layout, in_clicks * draws.shape.clicks)
        p_preference = model.stage.apply(evidence, layout)[2] * np.exp(-position)
        return cls(model.encoding.attributes, contributions, position, p_preference / p_preference.sum())
