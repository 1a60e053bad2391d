"""Whether a candidate may go live."""

from dataclasses import dataclass

from worker.common.progress import Progress
from worker.core.fitted import Model
from worker.core.scoring.scorer import Scorer
from worker.core.training.readings import Readings
from worker.domain.domain import Domain
from worker.jobs.refit import gate
from worker.jobs.refit.extract import Extract
from worker.jobs.refit.level import level, plain_delays

NOT_FINITE = "Its parameters are not all finite."
_GATE_SHARE = 0.7  # of the time, roughly


@dataclass(frozen=True)
class Verdict:
    refused: str | None
    evidence: str = ""
    failed: bool = False  # it is refused, and no model of its kind can serve in its place


def judge(model: Model, domain: Domain, rival: Scorer | None, data: Extract, progress: Progress) -> Verdict:
    if not model.is_finite():
        return Verdict(NOT_FINITE, failed=True)
    progress(0.0)
    seen = Readings(data.seen, domain).condensed
    candidate, delays = Scorer(domain, model), plain_delays(seen, domain)
    refused, evidence = None, ""
    if rival is not None and rival.model is not None:
        histories, begun_after, journeys = data.held_out, rival.model.data_end, "held-out journeys"
        if not histories:
            histories, begun_after = seen if rival.domain.fingerprint == domain.fingerprint else data.seen, -1
            journeys = "seen journeys (too few were new to hold any out)"
        comparisons = gate.compare(
            candidate,
            rival,
            histories,
            delays,
            data.now,
            begun_after,
            lambda done: progress(_GATE_SHARE * done),
        )
        evidence = "\n  ".join([f"Log loss on {journeys}, against the model before:", *map(str, comparisons)])
        if worse := [str(each) for each in comparisons if each.worse]:
            refused = f"Its log loss on {journeys} is above the active model's: {'; '.join(worse)}."
    if refused is None and (found := level(candidate, seen, delays, data.now)) and found.off:
        return Verdict(str(found), evidence, failed=rival is None)
    return Verdict(refused, evidence)
