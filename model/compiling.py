"""How far the compiling of kernels has come. It happens once for each installation."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from numba.core import event
from numba.core.dispatcher import Dispatcher


def cached_share() -> float:
    """The share of the imported kernels that are in the cache, whichever process compiled them."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("model.")]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    folders = set(filter(None, (kernel.stats.cache_path for kernel in kernels)))
    cached = sum(len(list(Path(folder).glob("*.nbi"))) for folder in folders)
    return min(cached / max(len(kernels), 1), 1.0)


class _Announcer(event.Listener):
    def __init__(self, progress: Callable[[float], None]) -> None:
        self._progress = progress

    def on_start(self, event: event.Event) -> None:
        # Some of numba's own functions are generated, and have no module.
        if (event.data["dispatcher"].py_func.__module__ or "").startswith("model."):
            self._progress(cached_share())

    def on_end(self, event: event.Event) -> None:
        """The caller's next word of progress says that it is over."""


def announced(progress: Callable[[float], None]) -> AbstractContextManager[object]:
    """Inside it, `progress` gets `cached_share` whenever a kernel has to be compiled."""
    return event.install_listener("numba:compile", _Announcer(progress))
