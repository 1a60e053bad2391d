"""A bounded table of a pure function's results, so that a column converts without a Python loop."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Result = TypeVar("Result")

MAX_ENTRIES = 20_000
MAX_KEY_LENGTH = 64


class Memo(dict[Any, Result]):
    def __init__(self, function: Callable[[Any], Result]) -> None:
        self.function = function

    def __missing__(self, key: Any) -> Result:
        result = self.function(key)
        # True and 1 are one key to a dict, so neither is kept where the function tells them apart.
        ambiguous = key in (0, 1) and self.function(bool(key)) != self.function(int(key))
        if not ambiguous and len(repr(key)) <= MAX_KEY_LENGTH:
            if len(self) >= MAX_ENTRIES:
                self.clear()
            self[key] = result
        return result

    def one(self, value: Any) -> Result:
        try:
            return self[value]
        except TypeError:  # a list or an object cannot be a key
            return self.function(value)

    def each(self, values: Sequence[Any]) -> list[Result]:
        try:
            return list(map(self.__getitem__, values))
        except TypeError:
            return list(map(self.one, values))
