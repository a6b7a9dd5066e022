"""What every step toward a graph works with."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamcov.errors import InputError
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.null_law import critical_r
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import COVARIANCE, Score
from streamcov.estimators.graph.screens.choice import choose_dialects, make_screen
from streamcov.estimators.graph.screens.one_product import Screen
from streamcov.estimators.graph.significance.p_values import Significance
from streamcov.kernels.instruction_sets import Dialect
from streamcov.options import Options
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.effective_n import EffectiveN
from streamcov.prepared.places import Places
from streamcov.prepared.recipe import Recipe
from streamcov.prepared.steps import Steps
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor
from streamcov.runtime.overflow import Overflow
from streamcov.runtime.plan import Plan
from streamcov.sources.locations import INDEX, Locations
from streamcov.sources.order import sample_ids
from streamcov.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class Setting:
    source: Source
    recipe: Recipe
    steps: Steps
    variables: Variables
    correlations: Correlations
    effective: EffectiveN
    locations: Locations | None  # by index only for the sake of --min-distance
    options: Options
    keeps_state: bool  # for an update
    max_bytes: int
    spare: Path  # a folder that lasts until the run is finished
    overflow: Overflow
    plan: Plan
    executor: Executor

    def __post_init__(self) -> None:
        options = self.options
        if self.variables.pairwise and (options.threshold.rule == "cv" or options.score != "correlation"):
            what = "--threshold cv" if options.threshold.rule == "cv" else f"--score {options.score}"
            raise InputError(f"{what} needs complete data, and these have gaps. Give --missing mean to fill them.")
        deviations = self.variables.deviation()[self.variables.used]
        if options.score != "correlation" and not 1e-75 < deviations.min() <= deviations.max() < 1e75:
            raise InputError(f"--score {options.score} needs standard deviations from 1e-75 to 1e75. Rescale the data.")

    @property
    def effective_n(self) -> float:
        return self.effective.value

    @property
    def ordered(self) -> bool:
        return bool(self.effective.order.ordered)

    @cached_property
    def dealing_order(self) -> NDArray[np.intp]:
        """The rows as random choices take them: pooled members side by side, and samples in their names' order."""
        if not self.ordered and self.recipe.times is None and (names := sample_ids(self.source)) is not None:
            return np.argsort(names, kind="stable")
        return np.arange(self.recipe.n).reshape(-1, self.recipe.shape[-1]).T.ravel()

    @cached_property
    def nodes(self) -> Nodes:
        deviations = self.variables.workspace.table(self.variables.deviation())
        score = Score.of(self.options.score, self.correlations, deviations, len(self.variables.used))
        return Nodes.of(self.variables, score)

    @cached_property
    def typical_size(self) -> float:
        deviations = self.variables.deviation()[self.variables.used]
        return float(np.median(deviations)) ** 2 if self.options.score == COVARIANCE else 1.0

    @cached_property
    def places(self) -> Places | None:
        return Places.of(self.locations, self.variables.workspace) if self.locations else None

    @property
    def has_lengths(self) -> bool:
        return self.locations is not None and self.locations.unit != INDEX

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the edges, beyond i, j, r and n."""
        return self.nodes.score.columns + ("distance",) * self.has_lengths

    def rule(self, t: float) -> Rule:
        return Rule(t, self.options.score, places=self.places, min_distance=self.options.min_distance or 0)

    def critical(self, tail: float) -> float:
        """The |r| that the effective n gives that p-value."""
        return float(critical_r(tail, self.effective_n))

    def significant(self, significance: Significance | None, tail: float) -> Rule:
        """The rule that keeps the p-values within `tail`, of the pairs that reach any --raise-to."""
        t = max(self.critical(tail), self.options.raise_to or 0)
        return replace(self.rule(t), significance=significance, tail=tail)

    @cached_property
    def dialects(self) -> list[Dialect]:
        return choose_dialects(self.options.screen, self.executor)

    def screen(self, variables: Variables, nodes: Nodes, t: float) -> Screen:
        """For these variables or for some of their rows."""
        least_r = nodes.least_r(nodes.middle, nodes.middle, t)
        return make_screen(self.options.screen, self.dialects, variables, nodes, least_r, self.plan, self.executor)
