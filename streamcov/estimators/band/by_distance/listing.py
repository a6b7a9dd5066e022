"""Stores the estimate as a list of pairs, since near variables have no fixed offset from each other."""

from typing import Any

import numpy as np

from streamcov.estimators.band.entries import EntryValues
from streamcov.kernels.distance import distance_of, gather_near
from streamcov.pairs.near import NearPairs
from streamcov.results.estimate import EntryWriter
from streamcov.runtime.panels import Panels


def write_part(
    entries: EntryValues, arrays: Any, pairs: NearPairs, table: Panels, part: int, panels: list[slice]
) -> int:
    """Write the entries of these panels, and give their number. `table` has the points and their positions by strip."""
    room = pairs.panel_width**2 + 1
    (i, j), values, apart = np.empty((2, room), np.int32), np.empty((1 + entries.is_pairwise, room)), np.empty(room)
    with EntryWriter(arrays, part) as writer:
        for panel in panels:
            for batch, layers in entries.in_batches(pairs.batches(panel, table)):
                for layer, own in zip(layers, values, strict=True):
                    out = i, j, own, apart
                    count = gather_near(layer, batch.numbers, batch.sides, pairs.p, pairs.on_sphere, pairs.limit, out)
                if entries.taper.name != "band":
                    values[:, :count] *= entries.taper.weights(distance_of(apart[:count], pairs.on_sphere), entries.tau)
                writer.add(i[:count], j[:count], *values[:, :count])
    return writer.count
