"""Recent customers' states, kept unpacked."""

from collections import OrderedDict

from worker.scoring.state import State

_OVERHEAD = 2048  # what a state's Python objects add, in the units of its packed size


class StateCache:
    """Least recently used. An entry is only as good as its version, which the customer's row must match.

    Versions are random rather than counted, so a transaction that may or may not have committed, or a
    database restored from an older copy, can only cause a miss.
    """

    def __init__(self, packed_bytes: int) -> None:
        self._room = packed_bytes
        self._entries: OrderedDict[str, tuple[int, State, int]] = OrderedDict()

    def version(self, customer_id: str) -> int:
        entry = self._entries.get(customer_id)
        return entry[0] if entry else 0

    def take(self, customer_id: str, version: int) -> State | None:
        """The state leaves the cache, since folding changes it."""
        entry = self._entries.pop(customer_id, None)
        if entry is None:
            return None
        self._room += entry[2]
        return entry[1] if entry[0] == version else None

    def put(self, customer_id: str, version: int, state: State, packed_size: int) -> None:
        self.take(customer_id, version)
        self._entries[customer_id] = version, state, packed_size + _OVERHEAD
        self._room -= packed_size + _OVERHEAD
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1][2]
