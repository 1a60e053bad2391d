"""Fitting the calibrator, by replaying customers through the production scoring path."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from hashlib import blake2b
from itertools import islice

from model.calibration.calibrator import Calibrator
from model.calibration.fit import NONE, UNKNOWN, Examples, Outcome, Rows
from model.record.counts import FOLDS
from model.record.record import Record
from model.spec.arrays import Integers
from model.spec.history import ACTIVITY
from worker.common import memory
from worker.common.progress import Progress
from worker.core.fitted import Model
from worker.core.journeys.hindsight import views
from worker.core.journeys.history import Histories, follow, shuffled
from worker.core.journeys.outcomes import outcomes
from worker.core.scoring.inference import Outlook, situations_of
from worker.core.scoring.scorer import Scorer
from worker.core.training.readings import read_pages
from worker.core.training.record import Records, fold_of
from worker.core.training.rest import Customers, Rest
from worker.domain.domain import Domain
from worker.events.event import SECOND, Event, Purchase

_MOST_FORECASTS = 250_000
_MOST_OF_ONE_CUSTOMER = 1_000
_MOST_VIEWS = 20  # each is replayed from its start
_MOST_THINNING = 20
_AT_ONCE = 256
_REPLAY_SHARE = 0.4  # of the time, roughly


def calibrate(
    model: Model,
    histories: Histories,
    domain: Domain,
    records: Records,
    seed: int,
    threads: int,
    progress: Progress,
    rest: Rest | None = None,
) -> Calibrator:
    """The model's own calibrator is not used. The `rest` fill the room that `histories` leave."""
    examples = Examples(model.encoding.schema, threads)
    one_in = _thinning(histories, rest) if rest else 1
    replay = partial(_Replay, domain, model, records.others, records.cuts, one_in)
    count = 0
    for done, count in enumerate(replay().into(examples, enumerate(shuffled(histories, seed)))):
        progress(max(count / _MOST_FORECASTS, 0 if rest else done / len(histories)) * _REPLAY_SHARE)
    if rest and count < _MOST_FORECASTS:
        with closing(rest.map(partial(replay, examples.room_in_shard()), lambda _: None)) as shards:
            for rows, more in shards:
                examples.merge(rows)
                progress(min((count := count + more) / _MOST_FORECASTS, 1) * _REPLAY_SHARE)
                if count >= _MOST_FORECASTS:
                    break
    memory.release()
    return examples.fit(lambda done: progress(_REPLAY_SHARE + (1 - _REPLAY_SHARE) * done))


def _bought(events: list[Event]) -> bool:
    return any(isinstance(each, Purchase) for each in events)


def _thinning(histories: Histories, rest: Rest) -> float:
    """One in how many customers who never bought to keep, where there is not room for all.

    This is case-control sampling. Buyers tell the most, so they may take up to half of the room.
    """
    sample = list(islice(shuffled(histories, 0), 2_000))
    events, of_buyers = sum(map(len, sample)), sum(map(len, filter(_bought, sample)))
    if not 0 < of_buyers < events:
        return 1
    in_all = rest.events + events * len(histories) / len(sample)
    room = max(events * _MOST_FORECASTS / in_all - of_buyers, of_buyers)  # for the others, within the sample
    return min(max((events - of_buyers) / room, 1), _MOST_THINNING)


class _Replay:
    """A customer's examples see `others`, the record of the folds that the customer is not in."""

    def __init__(
        self,
        domain: Domain,
        model: Model,
        others: list[Record],
        cuts: Integers,
        one_in: float,
        room: list[int] | None = None,
    ) -> None:
        self._scorer, self._model, self._others = Scorer(domain, model), model, others
        self._cuts, self._one_in, self._room = cuts, one_in, room

    def __call__(self, shard: Customers) -> tuple[list[Rows], int]:
        """A shard's examples, and the number of forecasts behind them."""
        examples = Examples(self._model.encoding.schema, room=self._room)
        numbered = ((_number(history), history) for history in shard)
        return examples.rows, max(self.into(examples, numbered), default=0)

    def into(self, examples: Examples, customers: Iterable[tuple[int, list[Event]]]) -> Iterator[int]:
        """Adds until there are enough, and gives the number of forecasts after each customer."""
        assert self._scorer.inference
        engine, count = self._scorer.inference.engine, 0
        waiting: list[list[tuple[Outlook, Outcome]]] = [[] for _ in self._others]

        def learn(fold: int) -> None:
            outlooks, results = zip(*waiting[fold], strict=True)
            examples.add(engine.columns(situations_of(outlooks), self._others[fold])[0], results)
            waiting[fold].clear()

        for customer, history in customers:
            fold = fold_of(self._cuts, history)
            for example in self._thinned(customer, history):
                waiting[fold].append(example)
                count += 1
                if len(waiting[fold]) == _AT_ONCE:
                    learn(fold)
            yield count
            if count >= _MOST_FORECASTS or examples.full:
                break
        for fold in range(FOLDS):
            if waiting[fold]:
                learn(fold)

    def _thinned(self, customer: int, history: list[Event]) -> Iterator[tuple[Outlook, Outcome]]:
        """Those drawn who never bought stand for those not drawn. Only the drawn are fair for clicks."""
        drawn, bought = _number(history) * self._one_in < 2**56, _bought(history)
        examples = _examples(self._scorer, self._model, customer, history) if drawn or bought else ()
        for outlook, outcome in islice(examples, _MOST_OF_ONE_CUSTOMER):
            if not drawn:
                outcome = outcome._replace(clicked=UNKNOWN)
            elif not bought:
                outcome = outcome._replace(weight=outcome.weight * self._one_in)
            yield outlook, outcome


def _number(history: list[Event]) -> int:
    """A lot below 2⁵⁶: as good as unique to the customer, and the same in any shard."""
    return int.from_bytes(blake2b(history[0].customer_id.encode(), digest_size=7).digest())


def _examples(
    scorer: Scorer, model: Model, customer: int, history: list[Event]
) -> Iterator[tuple[Outlook, Outcome]]:
    """Each step, from the history known then: a visitor is a stranger until they sign in.

    A journey's steps all share one purchase, so later ones weigh less, or a few long journeys would decide
    the fit. The kth step, if it is the nth of its activity, has weight 1/√(kn): a first checkout still
    counts. The journey's length would be a biased weight.
    """
    domain, now = scorer.domain, model.data_end
    events = read_pages(history, domain)
    whole = follow(events, domain)
    results = {
        step.event.key: ((number, place), journey.purchase is not None, outcome)
        for number, journey in enumerate(whole.journeys)
        for place, (step, outcome) in enumerate(zip(journey.steps, outcomes(journey, now), strict=True))
    }
    for view, since in islice(views(events, events[0].time - 1), _MOST_VIEWS):
        for step, outlook in scorer.outlooks(
            view, whole if len(view) == len(events) else follow(view, domain)
        ):
            journey, listing = step.journey, outlook.listing
            # A step has no result if a later sign-in showed it to be a price check.
            if outlook.situations and journey.last_event_at >= since and step.event.key in results:
                where, purchased, outcome = results[step.event.key]
                picks = NONE, UNKNOWN
                if listing and outcome.listed and listing.key == outcome.listed.event.key:
                    picks = outcome.bought, UNKNOWN if outcome.clicked is None else outcome.clicked
                age = (now - journey.last_event_at) / SECOND
                situations, row = outlook.situations, outlook.situation_row
                counts, activity = situations.activity[row, ACTIVITY.in_journey], situations.recent[row, 0]
                weight = float(counts.sum() * counts[activity]) ** -0.5
                yield (
                    outlook,
                    Outcome(customer, *where, age, weight, purchased, model.remaining.cdf(age), *picks),
                )
