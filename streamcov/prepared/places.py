"""The variables' locations, where tasks can read them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.distance import Floats, distance_of, separations
from streamcov.runtime.panels import Panels, Workspace, lookup
from streamcov.sources.locations import Locations


@dataclass(frozen=True, slots=True)
class Places:
    on_sphere: bool
    points: Panels  # by position

    @classmethod
    def of(cls, locations: Locations, workspace: Workspace) -> "Places":
        return cls(locations.on_sphere, workspace.matrix(locations.points))

    def between(self, i: NDArray[np.integer], j: NDArray[np.integer]) -> Floats:
        """The distance within each pair of positions."""
        differences = lookup(self.points, i) - lookup(self.points, j)
        return distance_of(separations(differences, self.on_sphere), self.on_sphere)
