"""A copy in scratch of input that cannot be read by boxes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.sources.mosaic import Mosaic
from streamcov.sources.npy import npy_variable
from streamcov.storage import save_array


def deal(entries: NDArray[Any], buckets: NDArray[np.integer], folder: Path) -> None:
    """Append each entry to the file that has its bucket's number."""
    for bucket, places in pd.Series(buckets).groupby(buckets).indices.items():
        with (folder / str(bucket)).open("ab") as file:
            file.write(entries[places].tobytes())


@dataclass
class Spool:
    """Blocks of values in scratch, laid out as one matrix (rows, columns)."""

    folder: Path
    dims: tuple[str, str]
    blocks: list[xr.Variable] = field(default_factory=list)
    corners: list[tuple[int, int]] = field(default_factory=list)

    def add(self, row: int, column: int, values: NDArray[Any]) -> None:
        path = self.folder / f"{len(self.blocks)}.npy"
        save_array(path, values)
        self.blocks.append(npy_variable(path, self.dims))
        self.corners.append((row, column))

    def mosaic(self, title: str) -> Mosaic:
        if not self.blocks:
            raise InputError(f"{title} has no rows of values. Export it again.")
        return Mosaic(self.dims, tuple(self.blocks), np.array(self.corners))
