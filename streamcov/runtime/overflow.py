"""Room for panels that the plan could not foresee."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from streamcov.runtime.panels import Workspace
from streamcov.storage import free_disk


@dataclass
class Overflow:
    """They go in memory while the budget has any left, and then in scratch."""

    memory: int  # the bytes that are left
    scratch: Callable[[], Path]  # makes a folder that workers reach

    def has_room(self, n_bytes: int) -> bool:
        return n_bytes <= self.memory or n_bytes <= free_disk(self.scratch()) // 2

    def workspace(self, n_bytes: int) -> Workspace:
        if n_bytes > self.memory:
            return Workspace(self.scratch())
        self.memory -= n_bytes
        return Workspace(None)
