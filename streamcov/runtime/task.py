"""A unit of work, and what is asked of whatever runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Task(Generic[T]):
    """A call that reads its own panels, writes its own output and returns something small."""

    call: Callable[..., T]
    cost: float = 1.0  # in any unit that the tasks of one step share
    needs: tuple[Any, ...] = ()  # Dask arrays, whose values become the call's arguments
    id: tuple[Any, ...] = ()  # the step's name and what says which of its tasks this is; journals the result


def in_graph(call: Callable[..., Any], needs: Sequence[Any], name: str) -> Delayed:
    """The call as a task of Dask's. Given whole arrays, `delayed` would compute their chunks again for each call."""
    arrays = [dask.delayed(np.block)(array.to_delayed(optimize_graph=False).tolist()) for array in needs]
    return dask.delayed(call, name=name, pure=False, traverse=False)(*arrays)


class Pool(Protocol):
    """Threads of this process, or a cluster. The futures of both have `add_done_callback`."""

    def threads(self) -> int:
        """In all, and at present: workers come and go."""

    def submit(self, title: str, tasks: Sequence[Task[Any]]) -> list[Any]:
        """A future for each. The dearest start first, so that no thread is left with a long task at the end.

        Tasks with `needs` go to Dask as one graph instead. It orders them, and computes once what they share.
        """

    def result(self, future: Any) -> Any: ...

    def cancel(self, futures: list[Any]) -> None: ...
