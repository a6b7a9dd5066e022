"""Reads each chunk of the input once, into variable-major panels."""

import itertools
from functools import partial
from typing import Any

from streamcov.runtime.execute import BATCH_PER_THREAD, Executor, Task
from streamcov.runtime.grid import Grid
from streamcov.runtime.panels import Panels, Workspace
from streamcov.runtime.plan import Layout, Plan
from streamcov.sources.source import Source, read_part


def layout_of(source: Source) -> Layout:
    def chunks(dims: tuple[str, ...]) -> Grid:
        return Grid(source.shape(dims), tuple(source.chunks[axis] for axis in source.axes(dims)))

    return Layout(
        observations=chunks(source.observation_dims),
        variables=chunks(source.variable_dims),
        itemsize=source.dtype.itemsize,
    )


def _stage_box(panels: Panels, variable_box: int, row_box: int, axes: tuple[int, ...], title: str, part: Any) -> None:
    values = read_part(part, title).transpose(axes).astype(panels.dtype, copy=False)
    values = values.reshape(panels.variables.box_size(variable_box), -1)
    panels.write(variable_box, row_box, values if values.flags.forc else values.copy("K"))


def stage(source: Source, plan: Plan, workspace: Workspace, executor: Executor) -> Panels:
    panels = workspace.panels(plan.variables, plan.observations, source.dtype)
    axes = source.axes(source.variable_dims + source.observation_dims)
    tasks: list[Task[None]] = []
    for variable_box, row_box in itertools.product(range(len(plan.variables)), range(len(plan.observations))):
        part = source.part(plan.observations.slices(row_box), plan.variables.slices(variable_box))
        call = partial(_stage_box, panels, variable_box, row_box, axes, source.title)
        needs = (part,) if source.array.chunks else ()
        tasks.append(Task(call if needs else partial(call, part), part.size, needs))
    # An array in this process travels to a cluster inside its tasks, so send few at a time.
    travels = executor.resources.cluster and source.path is None and not source.array.chunks
    executor.run("Reading", tasks, per_thread=2 if travels else BATCH_PER_THREAD)
    return panels
