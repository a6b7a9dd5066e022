"""How the memory is shared out, and how the input is cut for staging. Integers only."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.runtime.grid import Grid
from streamcov.runtime.resources import Resources, size_text
from streamcov.sources.limits import OBSERVATION_BYTES

LEAST_TASK_BYTES = 28_000_000  # the smallest tiles worth computing, with their panels
MOST_TASK_BYTES = 400_000_000  # larger tasks are no faster
ROOMY_TASK_BYTES = 64_000_000  # below this, tasks lose more than staging in memory gains
VARIABLE_BYTES = 128  # for each variable: room for 16 float64 in the vectors that last through a run, such as the means
CACHED_BOX_BYTES = 16_000_000  # a box of the input up to this size is transposed within the processor's last cache
READ_COPIES = 3  # of a value that is being read: compressed, decompressed, and in its box
MASK_BYTES = 2  # beside those: room for the masks that find missing values
WORKING_VALUE_BYTES = 48  # of a value in a task on whole variables: room for six float64 working copies
MOST_WORKING_VALUES = 2**21  # 16 MB for each such copy; more would only leave the cache


@dataclass(frozen=True, slots=True)
class Chunks:
    """An input's chunks over the dimensions of its observations, or of its variables."""

    edges: tuple[NDArray[np.intp], ...]  # among the selected positions, so a chunk without any is an empty step
    largest: int  # values in a chunk, selected or not

    @property
    def size(self) -> int:
        return math.prod(int(edges[-1]) for edges in self.edges)

    @property
    def count(self) -> int:
        return math.prod(len(edges) - 1 for edges in self.edges)

    def grouped(self, factor: int) -> Grid:
        """Boxes of at most `factor` chunks, grown along the last dimension first."""
        boxes = []
        for edges in reversed(self.edges):
            count = len(edges) - 1
            times = -(-count // -(-count // max(1, factor)))
            boxes.append(tuple(np.union1d(edges[::times], edges[-1:]).tolist()))
            factor //= times
        return Grid(tuple(reversed(boxes)))


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    observations: Chunks
    variables: Chunks
    itemsize: int  # once staged
    read_itemsize: int  # while a value is read and decoded
    n: int  # observations once prepared
    prepared_itemsize: int = 0  # if preparation writes a second copy


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """The shares of a run. The boxes of `observations` and `variables` are whole numbers of chunks."""

    observations: Grid
    variables: Grid
    n: int  # these two are the shape of the prepared data
    p: int
    chunks: int  # of the input, that are read
    threads: int  # in all
    task_bytes: int  # that one task may hold
    staged_bytes: int  # of all copies of the data
    in_memory: bool  # whether those are in memory, or in scratch
    peak_bytes: int  # in one process

    def whole_variables(self, n_rows: int) -> int:
        """How many variables a task takes at once with all their observations."""
        return max(1, min(self.task_bytes // WORKING_VALUE_BYTES, MOST_WORKING_VALUES) // n_rows)


def make_plan(layout: Layout, resources: Resources, further_bytes: float = 0) -> Plan:
    """Share out the memory, or say how much would do. The estimators stage `further_bytes` for each value."""
    n, p, rows = layout.n, layout.variables.size, layout.observations.size
    value_bytes = READ_COPIES * layout.read_itemsize + MASK_BYTES
    chunk = layout.observations.largest * layout.variables.largest
    # A task must hold the smallest tile, one chunk of the input, and one whole variable.
    least = max(LEAST_TASK_BYTES, chunk * value_bytes, max(n, rows) * OBSERVATION_BYTES)
    # On a cluster the client holds the vectors that last, and the budget is a worker's.
    lasting = 0 if resources.cluster else p * VARIABLE_BYTES
    room = resources.memory - lasting
    # A worker's threads are not ours to idle.
    threads = resources.threads if resources.cluster else max(1, min(resources.threads, room // least))
    if threads * least > room:
        needed = math.ceil((lasting + threads * least) / 1e6)
        advice = ", or store the input in smaller chunks" if least == chunk * value_bytes else ""
        each = f" for each worker of {threads} threads" if resources.cluster else ""
        raise InputError(
            f"{size_text(resources.memory)} of memory is too little for {n:,} observations of {p:,} variables. "
            f"Give --memory {needed}MB or more{each}{advice}."
        )
    staged = int(p * (rows * layout.itemsize + n * (layout.prepared_itemsize + further_bytes)))
    # The data stay in memory only if each thread still has room to work. The threads share what is left.
    in_memory = not resources.cluster and staged + threads * max(least, min(ROOMY_TASK_BYTES, staged)) <= room
    task_bytes = max(least, min((room - staged * in_memory) // threads, MOST_TASK_BYTES))

    # A staging task reads `factor` chunks: all the rows if it can, and then as many variables as it can.
    wanted = CACHED_BOX_BYTES // layout.read_itemsize
    if not in_memory:  # every further box of rows is one more file to open for each panel
        wanted = max(wanted, layout.observations.count * chunk)
    factor = min(wanted, task_bytes // value_bytes) // chunk
    return Plan(
        observations=layout.observations.grouped(factor),
        variables=layout.variables.grouped(factor // layout.observations.count),
        n=n,
        p=p,
        chunks=math.prod(int(np.count_nonzero(np.diff(e))) for e in layout.observations.edges + layout.variables.edges),
        threads=threads * resources.workers,
        task_bytes=task_bytes,
        staged_bytes=staged,
        in_memory=in_memory,
        peak_bytes=lasting + staged * in_memory + threads * task_bytes,
    )
