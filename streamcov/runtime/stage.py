"""Reads each chunk of the input once, into variable-major panels."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streamcov.runtime.execute import WINDOW_PER_THREAD, Executor, Task
from streamcov.runtime.panels import Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Chunks, Layout, Plan
from streamcov.sources.mosaic import LazyBox
from streamcov.sources.source import Source


def _chunks(source: Source, dims: tuple[str, ...]) -> Chunks:
    stored = [source.values.chunk_edges(dim) for dim in dims]
    selected = [
        source.selection[d].searchsorted(e) if d in source.selection else e for d, e in zip(dims, stored, strict=True)
    ]
    return Chunks(tuple(selected), math.prod(int(np.diff(edges).max()) for edges in stored))


def layout_of(source: Source, n: int, prepared_itemsize: int) -> Layout:
    return Layout(
        observations=_chunks(source, source.observation_dims),
        variables=_chunks(source, source.variable_dims),
        itemsize=source.dtype.itemsize,
        read_itemsize=max(source.dtype.itemsize, source.values.overhead),
        n=n,
        prepared_itemsize=prepared_itemsize,
    )


@dataclass(frozen=True, slots=True)
class _Stager:
    panels: WritablePanels
    axes: tuple[int, ...]  # the variables' first
    na_values: list[float]
    title: str

    def __call__(self, variable_box: int, row_box: int, box: LazyBox, *computed: Any) -> None:
        box = replace(box, pieces=computed) if computed else box
        values = box.read(self.panels.dtype, self.na_values, self.title).transpose(self.axes)
        values = values.reshape(self.panels.variables.box_size(variable_box), -1)
        self.panels.write(variable_box, row_box, values if values.flags.forc else values.copy("K"))


def stage(source: Source, na_values: list[float], plan: Plan, workspace: Workspace, executor: Executor) -> Panels:
    panels = workspace.panels(plan.variables, plan.observations, source.dtype)
    axes = tuple(map(source.values.dims.index, source.variable_dims + source.observation_dims))
    stager, is_dask = _Stager(panels, axes, na_values, source.title), source.values.is_dask
    tasks: list[Task[None]] = []
    for variable_box, row_box in itertools.product(range(len(plan.variables)), range(len(plan.observations))):
        box = source.box(plan.observations.slices(row_box), plan.variables.slices(variable_box))
        call = partial(stager, variable_box, row_box, replace(box, pieces=()) if is_dask else box)
        tasks.append(Task(call, math.prod(box.shape), box.pieces if is_dask else ()))
    # An array in this process travels to a cluster inside its tasks, so send few at a time.
    travels = executor.resources.cluster and source.path is None and not is_dask
    executor.run("Reading", tasks, per_thread=2 if travels else WINDOW_PER_THREAD)
    return panels
