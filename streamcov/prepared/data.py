"""All that an estimator is given of an input."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streamcov.prepared.correlations import Correlations
from streamcov.prepared.effective_n import EffectiveN
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.steps import Steps
from streamcov.prepared.variables import Variables
from streamcov.runtime.panels import Workspace
from streamcov.sources.locations import Locations
from streamcov.sources.order import sample_ids
from streamcov.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class PreparedData:
    """The values, and what is known of their variables and rows."""

    source: Source  # the labels
    locations: Locations | None  # None where only the index places the variables
    recipe: Recipe  # the rows' times and order, and what was regressed out
    steps: Steps  # make the prepared values of any variables from those that were read
    variables: Variables  # the prepared values and their moments
    correlations: Correlations
    effective_n: EffectiveN

    @property
    def workspace(self) -> Workspace:
        return self.variables.workspace

    @property
    def ordered(self) -> bool:
        """Whether the rows are a series."""
        return bool(self.effective_n.order.ordered)

    @cached_property
    def canonical_rows(self) -> NDArray[np.intp]:
        """The rows as random choices take them: pooled members side by side, and samples in their names' order."""
        if not self.ordered and self.recipe.times is None and (names := sample_ids(self.source)) is not None:
            return np.argsort(names, kind="stable")
        return np.arange(self.recipe.n).reshape(-1, self.recipe.shape[-1]).T.ravel()
