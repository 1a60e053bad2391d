"""Progress through named stages, one after another."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from worker.cli.progress import progress


@contextmanager
def stages() -> Iterator[Callable[[str, float], None]]:
    """Gives a function to call with a stage's name and the share of it that is done."""
    with ExitStack() as stack:
        current: dict[str, Callable[[float], None]] = {}

        def tell(stage: str, fraction: float) -> None:
            if stage not in current:
                stack.close()
                current.clear()
                current[stage] = stack.enter_context(progress(stage))
            current[stage](fraction)

        yield tell
