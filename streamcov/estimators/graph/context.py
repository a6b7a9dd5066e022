"""What every step toward a graph works with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamcov.backends.screen.base import ScreenBackend
from streamcov.estimators.base import Run, Target
from streamcov.estimators.graph.nodes import Nodes
from streamcov.estimators.graph.plan import GraphPlan
from streamcov.estimators.graph.rule import Rule
from streamcov.estimators.graph.score import COVARIANCE, Score
from streamcov.estimators.graph.screens.base import Screen
from streamcov.estimators.graph.screens.choice import allowed_backends, make_screen
from streamcov.estimators.graph.significance.p_values import Significance
from streamcov.options import Options
from streamcov.pairs.tile import Tile
from streamcov.prepared.data import PreparedData
from streamcov.prepared.null_law import critical_r
from streamcov.prepared.places import Places
from streamcov.prepared.variables import Variables
from streamcov.runtime.execute import Executor
from streamcov.sources.locations import Locations, by_index


@dataclass(frozen=True)
class Context:
    data: PreparedData
    run: Run
    target: Target

    @property
    def options(self) -> Options:
        return self.run.options

    @property
    def executor(self) -> Executor:
        return self.run.executor

    @property
    def plan(self) -> GraphPlan:
        return GraphPlan.of(self.run.plan)

    @cached_property
    def nodes(self) -> Nodes:
        variables = self.data.variables
        deviations = variables.workspace.table(variables.deviation())
        return Nodes.of(
            variables, Score.of(self.options.score, self.data.correlations, deviations, len(variables.used))
        )

    @cached_property
    def typical_size(self) -> float:
        deviations = self.data.variables.deviation()[self.data.variables.used]
        return float(np.median(deviations)) ** 2 if self.options.score == COVARIANCE else 1.0

    @cached_property
    def locations(self) -> Locations | None:
        """By index only for the sake of --min-distance."""
        return self.data.locations or (by_index(self.data.source) if self.options.min_distance else None)

    @cached_property
    def places(self) -> Places | None:
        return Places.of(self.locations, self.data.workspace) if self.locations else None

    @property
    def columns(self) -> tuple[str, ...]:
        """Of the edges, beyond i, j, r and n."""
        return self.nodes.score.columns + ("distance",) * bool(self.data.locations)

    def rule(self, t: float) -> Rule:
        return Rule(t, self.options.score, places=self.places, min_distance=self.options.min_distance or 0)

    def critical(self, tail: float) -> float:
        """The |r| that the effective n gives that p-value."""
        return float(critical_r(tail, self.data.effective_n.value))

    def significant(self, significance: Significance | None, tail: float) -> Rule:
        """The rule that keeps the p-values within `tail`, of the pairs that reach any --raise-to."""
        t = max(self.critical(tail), self.options.raise_to or 0)
        return replace(self.rule(t), significance=significance, tail=tail)

    @cached_property
    def backends(self) -> list[ScreenBackend]:
        return allowed_backends(self.options.screen, self.executor)

    def screen(self, variables: Variables, nodes: Nodes, t: float) -> Screen:
        """For these variables or for some of their rows."""
        least_r, is_forced = nodes.least_r(Tile.within(nodes.middle), t), self.options.screen != "auto"
        return make_screen(self.backends, is_forced, variables, nodes, least_r, self.plan, self.executor)
