"""The steps from staged values to prepared ones, as a task carries them out on a few whole variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamcov.kernels.moments import Floats, is_present
from streamcov.kernels.prepare import average_ranks, bin_means, regress_out
from streamcov.prepared.recipe import Recipe, Regression
from streamcov.prepared.standardised import CACHED_VALUES
from streamcov.runtime.grid import Index, spans
from streamcov.runtime.panels import Panels, Workspace

SUMMING = 32 * float(np.finfo(float).eps)  # the rounding of a mean, as a share of the values' size


def with_nan(x: NDArray[Any]) -> NDArray[np.floating]:
    return np.where(is_present(x), x, np.float32("nan")) if x.dtype == np.int8 else x


@dataclass(frozen=True, slots=True)
class SharedRegression:
    """A Regression where tasks can read it."""

    groups: Panels
    basis: Panels | None

    @classmethod
    def of(cls, regression: Regression, workspace: Workspace) -> "SharedRegression":
        basis = workspace.matrix(regression.basis) if len(regression.basis) else None
        return cls(workspace.matrix(regression.groups[None]), basis)

    def read(self) -> Regression:
        groups = self.groups.read(slice(0, 1))[0]
        basis = self.basis.read(slice(0, self.basis.variables.size)) if self.basis else np.zeros((0, len(groups)))
        return Regression(groups, basis)


def residuals(x: NDArray[np.floating], regressions: list[Regression], precision: float) -> Floats:
    """After each regression in turn. What is left within the values' own `precision` is no variation, and becomes 0."""
    high, low = (extreme.reduce(x, axis=1, keepdims=True).astype(float) for extreme in (np.fmax, np.fmin))
    size = np.maximum(high, -low)
    unit = np.ldexp(1.0, -np.frexp(size)[1].clip(-1020, 1020))
    y = x * unit
    y -= high * unit  # an offset would swamp the fit's last digits
    for regression in regressions:
        regress_out(y, regression.groups, regression.basis)
    left = np.maximum(np.fmax.reduce(y, axis=1, keepdims=True), -np.fmin.reduce(y, axis=1, keepdims=True))
    y *= (left > np.maximum(2 * precision * size * unit, 1e-11 * (high * unit - low * unit))) / unit
    return y


@dataclass(frozen=True, slots=True)
class Steps:
    """Put the rows in order or resample them, then rank, then regress."""

    staged: Panels
    n: int  # observations once prepared
    bins: Panels | None
    order: Panels | None
    averaged: bool  # whether the arranged values are means, whose rounding must not break ties
    ranks: bool
    regression: SharedRegression | None

    @classmethod
    def of(cls, staged: Panels, recipe: Recipe, workspace: Workspace) -> "Steps":
        bins, order = (None if rows is None else workspace.matrix(rows[None]) for rows in (recipe.bins, recipe.order))
        regression = SharedRegression.of(recipe.regression, workspace) if recipe.regression else None
        return cls(staged, recipe.n, bins, order, bool(recipe.record.resample), recipe.ranks, regression)

    @property
    def precision(self) -> float:
        """Of the staged values."""
        return float(np.finfo("f4" if self.staged.dtype == np.int8 else self.staged.dtype).eps)

    def arranged(self, variables: Index) -> Iterator[tuple[slice, NDArray[Any]]]:
        """A few of these variables at a time, with their places: in order, but neither ranked nor regressed."""
        values = self.staged.read(variables)
        bins, order = (rows.read(slice(0, 1))[0] if rows else None for rows in (self.bins, self.order))
        for group in spans(0, len(values), max(1, CACHED_VALUES // values.shape[1])):
            x = with_nan(values[group])
            if bins is not None:
                x = bin_means(x.astype(float), bins, self.n)
            yield group, x if order is None else x.take(order, axis=1)

    def ranked(self, x: NDArray[np.floating]) -> Floats:
        filled, ranks = np.where(np.isnan(x), np.inf, x), np.empty(x.shape)  # NaN would slow the sort
        calls = self.staged.dtype == np.int8 and not self.averaged  # as bytes, they are sorted by counting
        order = (
            filled.clip(max=255).astype(np.uint8).argsort(axis=1, kind="stable") if calls else filled.argsort(axis=1)
        )
        average_ranks(filled, order, max(self.precision, SUMMING) * self.averaged, ranks)
        return ranks

    def prepared(self, variables: Index) -> Iterator[tuple[slice, NDArray[Any]]]:
        regression = self.regression and self.regression.read()
        precision = float(np.finfo(float).eps) if self.ranks else self.precision
        for group, x in self.arranged(variables):
            x = self.ranked(x) if self.ranks else x
            yield group, residuals(x, [regression], precision) if regression else x
