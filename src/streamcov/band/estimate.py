"""Writes the tapered covariances, one chunk for each tile."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from streamcov.band.geometry import Floats, Geometry
from streamcov.band.plan import STRIP, BandPlan
from streamcov.band.sure import weights
from streamcov.band.tiles import band_tile, by_lag, tile_tasks
from streamcov.pairwise import Correlations
from streamcov.results.store import create_estimate, open_estimate
from streamcov.runtime.execute import Executor
from streamcov.runtime.grid import length, positions_of, spans
from streamcov.runtime.panels import Panels
from streamcov.runtime.variables import Variables


def _pairwise_tile(correlations: Correlations, lengths: Panels, panel: slice, lags: slice) -> Floats:
    """As `band_tile`, with each covariance on its pair's own rows, and 0 for a pair with too few."""
    p, tiles = correlations.data.p, []
    for strip in spans(panel.start, panel.stop, STRIP):
        tile = np.zeros((STRIP, length(lags) + STRIP))
        reach = slice(strip.start + lags.start, min(strip.stop + lags.stop - 1, p))
        for part in spans(reach.start, reach.stop, 4 * STRIP):
            overlap = correlations.overlap(strip, part)
            valued = (overlap.rows >= (correlations.min_overlap or 0)) | (
                positions_of(strip)[:, None] == positions_of(part)
            )
            s = overlap.xy / overlap.rows.clip(1) * valued * lengths.read(strip) * lengths.read(part).T
            tile[: length(strip), part.start - reach.start : part.stop - reach.start] = s
        tiles.append(tile)
    return by_lag(np.stack(tiles))


def _write_tiles(
    tile_at: Callable[[slice, slice], Floats],
    geometry: Geometry,
    folder: Path,
    tau: int,
    taper: str,
    panels: list[slice],
    lags: slice,
) -> None:
    estimate, offsets = open_estimate(folder, "r+"), np.arange(lags.start, lags.stop)
    for panel in panels:
        room = geometry.room(panel)
        if room.max() > lags.start:
            tile = (tile_at(panel, lags) * weights(offsets, tau, taper)).reshape(-1, length(lags))[: length(panel)]
            if room.min() < lags.stop:
                tile[offsets >= room[:, None]] = np.nan
            estimate[panel, lags] = tile


def write_estimate(
    variables: Variables,
    correlations: Correlations,
    tau: int,
    taper: str,
    folder: Path,
    plan: BandPlan,
    executor: Executor,
) -> None:
    lags = min(tau, plan.geometry.n_lags)
    create_estimate(folder, (plan.p, lags), (min(plan.p, plan.panel_width), min(lags, 2 * plan.panel_width)))
    if variables.pairwise:
        lengths = variables.workspace.table(variables.deviation() * np.sqrt(variables.count))
        tile_at = partial(_pairwise_tile, correlations, lengths)
    else:
        tile_at = partial(band_tile, variables.with_lengths(variables.deviation()))
    job = partial(_write_tiles, tile_at, plan.geometry, folder, tau, taper)
    executor.run("Estimate", list(tile_tasks(plan, slice(0, lags), job)))
