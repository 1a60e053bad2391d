"""A bounded table of a pure function's results, so that a column converts without a Python loop."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

MAX_ENTRIES = 20_000
MAX_KEY_LENGTH = 64


class Memo(Generic[Result]):
    def __init__(self, function: Callable[[Any], Result]) -> None:
        self._function = function
        self._known: dict[Any, Result] = {}  # a subclass with __missing__ is half as fast

    def __len__(self) -> int:
        return len(self._known)

    def one(self, value: Any) -> Result:
        try:
            return self._known[value]
        except TypeError:  # a list or an object cannot be a key
            return self._function(value)
        except KeyError:
            return self._learn(value)

    def each(self, values: Sequence[Any]) -> Sequence[Result]:
        if len(values) > 1:  # or `itemgetter` would give no tuple
            try:
                return itemgetter(*values)(self._known)
            except (KeyError, TypeError):
                pass
        return list(map(self.one, values))

    def _learn(self, key: Any) -> Result:
        result = self._function(key)
        # True and 1 are one key to a dict, so neither is kept where the function tells them apart.
        ambiguous = key in (0, 1) and self._function(bool(key)) != self._function(int(key))
        if not ambiguous and len(repr(key)) <= MAX_KEY_LENGTH:
            if len(self._known) >= MAX_ENTRIES:
                self._known.clear()
            self._known[key] = result
        return result
