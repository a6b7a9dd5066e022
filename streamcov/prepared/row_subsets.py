"""Some rows of the prepared variables, as variables of their own."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.moments import Floats, is_present
from streamcov.prepared.variables import Records, Variables, records_of
from streamcov.runtime.execute import Executor, Task
from streamcov.runtime.grid import Grid, Index, compact
from streamcov.runtime.panels import Panels, Workspace, WritablePanels
from streamcov.runtime.plan import Plan


def _copy(
    values: Panels, out: WritablePanels, box: int, positions: Index, rows: Panels, fill: Floats | None
) -> Records:
    x = values.read(positions).take(rows.read(slice(0, out.rows.size))[:, 0], axis=1)
    if fill is not None:
        x = np.where(is_present(x), x, fill[:, None])
    out.write(box, 0, x)
    return records_of(x)


def take_rows(
    variables: Variables,
    positions: NDArray[np.intp],
    rows: NDArray[np.intp],
    workspace: Workspace,
    plan: Plan,
    executor: Executor,
) -> Variables:
    """A copy, described afresh. Missing values hold the mean over all rows."""
    has_missing = bool((variables.share[positions] < 1).any())
    boxes, table = Grid.regular(len(positions), plan.whole_variables(variables.n)), workspace.table(rows)
    out = workspace.panels(boxes, Grid.regular(len(rows)), float if has_missing else variables.values.dtype)
    means, tasks = variables.centre, []
    for box in range(len(boxes)):
        own = positions[boxes.slices(box)]
        tasks.append(
            Task(partial(_copy, variables.values, out, box, compact(own), table, means[own] if has_missing else None))
        )
    records = np.concatenate(executor.run("Splitting", tasks))
    return Variables(values=out, records=records, workspace=workspace, pairwise=False, standardize=False)
