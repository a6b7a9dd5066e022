"""Writes the tapered covariances, one chunk for each tile."""

from functools import partial
from pathlib import Path

import numpy as np

from streamcov.band.plan import BandPlan
from streamcov.band.sure import weights
from streamcov.band.tiles import band_tile, tile_tasks
from streamcov.results.store import create_estimate, open_estimate
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import length
from streamcov.runtime.standardised import Standardised
from streamcov.runtime.variables import Variables


def _write_tiles(data: Standardised, folder: Path, tau: int, taper: str, panels: list[slice], lags: slice) -> None:
    estimate, offsets = open_estimate(folder, "r+"), np.arange(lags.start, lags.stop)
    for panel in panels:
        tile = band_tile(data, panel, lags) * weights(offsets, tau, taper)
        tile = tile.reshape(-1, length(lags))[: length(panel)]
        if panel.stop + lags.stop > data.p:
            tile[np.arange(panel.start, panel.stop)[:, None] >= data.p - offsets] = np.nan
        estimate[panel, lags] = tile


def write_estimate(
    variables: Variables, tau: int, taper: str, folder: Path, plan: BandPlan, executor: Executor
) -> None:
    lags = min(tau, plan.p)
    create_estimate(folder, (plan.p, lags), (min(plan.p, plan.panel_width), min(lags, 2 * plan.panel_width)))
    job = partial(_write_tiles, variables.for_covariances(), folder, tau, taper)
    executor.run("Estimate", list(tile_tasks(plan, slice(0, lags), job)))
