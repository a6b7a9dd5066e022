"""How the memory is shared out, and how the input is cut for staging. Integers only."""

import math
from dataclasses import dataclass

from streamcov.errors import InputError
from streamcov.runtime.grid import Grid
from streamcov.runtime.resources import Resources, size_text

LEAST_TASK_BYTES = 28_000_000  # the smallest tiles worth computing, with their panels
MOST_TASK_BYTES = 400_000_000  # larger tasks are no faster
ROOMY_TASK_BYTES = 64_000_000  # below this, tasks lose more than staging in memory gains
VARIABLE_BYTES = 128  # the per-variable vectors that last through a run
OBSERVATION_BYTES = 80  # one whole variable in a task, with its Fourier transform
CODE_BYTES = 1.05  # an 8-bit level, with its share of headers and padding
CACHED_BOX_BYTES = 16_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """An input's shape and chunks, over the observations' dimensions and over the variables'."""

    observations: Grid
    variables: Grid
    itemsize: int  # once staged


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """The shares of a run. The boxes of `observations` and `variables` are whole numbers of chunks."""

    observations: Grid
    variables: Grid
    threads: int  # in all
    task_bytes: int
    staged_bytes: int
    in_memory: bool
    peak_bytes: int  # in one process

    @property
    def n(self) -> int:
        return self.observations.size

    @property
    def p(self) -> int:
        return self.variables.size

    @property
    def whole_variables(self) -> int:
        """How many variables a task takes at once with all their observations."""
        return max(1, min(self.task_bytes // 24, 2**21) // self.n)


def _grown(chunks: Grid, factor: int) -> Grid:
    """Boxes of at most `factor` chunks, grown along the last dimension first."""
    box = []
    for size, step, count in reversed(list(zip(chunks.shape, chunks.box, chunks.counts, strict=True))):
        times = -(-count // -(-count // max(1, factor)))
        box.append(min(size, step * times))
        factor //= times
    return Grid(chunks.shape, tuple(reversed(box)))


def make_plan(layout: Layout, resources: Resources, with_codes: bool) -> Plan:
    """Share out the memory, or say how much would do."""
    n, p = layout.observations.size, layout.variables.size
    # A value in flight is compressed, decompressed and in its box; later it is decoded and transposed.
    value_bytes = 3 * layout.itemsize + 2
    chunk = math.prod(layout.observations.box) * math.prod(layout.variables.box)
    least = max(LEAST_TASK_BYTES, chunk * value_bytes, n * OBSERVATION_BYTES)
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
    staged = int(n * p * (layout.itemsize + CODE_BYTES * with_codes))
    in_memory = not resources.cluster and staged + threads * max(least, min(ROOMY_TASK_BYTES, staged)) <= room
    task_bytes = max(least, min((room - staged * in_memory) // threads, MOST_TASK_BYTES))

    wanted = CACHED_BOX_BYTES // layout.itemsize
    if not in_memory:  # every further box of rows is one more file to open for each panel
        wanted = max(wanted, len(layout.observations) * chunk)
    factor = min(wanted, task_bytes // value_bytes) // chunk
    observations = _grown(layout.observations, factor)
    variables = _grown(layout.variables, factor // len(layout.observations))
    return Plan(
        observations=observations,
        variables=variables,
        threads=threads * resources.workers,
        task_bytes=task_bytes,
        staged_bytes=staged,
        in_memory=in_memory,
        peak_bytes=lasting + staged * in_memory + threads * task_bytes,
    )
