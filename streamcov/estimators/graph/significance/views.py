"""The views that a pair is tested in: its values or their normal scores, and the innovations of either.

A trend and the calendar's cycles are regressed out of each. The cosine transform keeps products, so for complete data
one array gives both a pair's r and the overlap of its spectra.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
import scipy.special
from numpy.typing import NDArray

from streamcov.backends.screen.base import ScreenBackend
from streamcov.estimators.graph.significance.prefilter import Prefilter
from streamcov.kernels.significance import ATOMS, atoms, hold_lengths, innovations, persistence
from streamcov.prepared.correlations import Correlations
from streamcov.prepared.null_law import Floats, shape
from streamcov.prepared.standardised import Standardised
from streamcov.prepared.steps import SharedRegression, Steps, residuals
from streamcov.prepared.variables import Variables, records_of
from streamcov.runtime.grid import Index, length
from streamcov.runtime.panels import Panels, Workspace

# A variable's traits in one view. OWN_TIME is about its autocorrelation time, and 1 if it is white.
# HOLD is for how many rows it keeps a reading.
# NEXT and LATER are the shares of its values that have another one row later, and its own time later.
SHAPE, COUNT, OWN_TIME, HOLD, NEXT, LATER, KURTOSIS = range(7)
IN_MEMORY = Workspace(None)


class Viewed(NamedTuple):
    """Some variables in one view."""

    traits: Panels
    correlations: Correlations | None = None  # None where the view is the prepared data themselves
    spectra: Standardised | None = None
    atoms: Panels | None = None
    filled: Correlations | None = None  # with the mean for any missing values
    prefilter: Prefilter | None = None


def traits_of(variables: Variables) -> Floats:
    skewness, kurtosis = variables.skewness_and_kurtosis(filled=False)
    count, ones = variables.records["count"].clip(1), np.ones(variables.p)
    return np.column_stack([shape(skewness, kurtosis, count), count, *[ones] * 4, kurtosis])


def filled_of(correlations: Correlations) -> Correlations | None:
    return Correlations(correlations.data, True, None) if correlations.has_missing else None


def _described(x: NDArray[Any]) -> Variables:
    return Variables(
        values=IN_MEMORY.matrix(x), records=records_of(x), workspace=IN_MEMORY, pairwise=True, standardize=False
    )


def _unit_vectors(variables: Variables) -> Floats:
    return variables.with_lengths(1.0).read(slice(0, variables.p), fill=np.nan)


def _normal_scores(ranks: Floats) -> Floats:
    """With missing values the quantiles are rounded to those of complete data, so that one table serves."""
    size = 2 * ranks.shape[1] + 2
    if np.isnan(ranks.sum()):
        ranks = np.nan_to_num(ranks * (size / 2 / (1 + np.count_nonzero(ranks == ranks, axis=1, keepdims=True))))
    table = scipy.special.ndtri(np.arange(size) / size)
    table[0] = np.nan
    return table.take((2 * ranks + 0.5).astype(np.intp))


@dataclass(frozen=True, slots=True)
class ViewMaker:
    """Makes one view of any variables."""

    steps: Steps
    regressions: tuple[SharedRegression, ...]
    shape: tuple[int, ...] | None  # of the rows, if they may depend on each other
    min_overlap: int | None  # None without missing values
    scores: bool
    innovations: bool
    backend: ScreenBackend | None = None  # if it is to have a prefilter

    @property
    def has_missing(self) -> bool:
        return self.min_overlap is not None

    @property
    def n(self) -> int:
        return self.steps.n - (self.steps.n // self.shape[-1] if self.shape and self.innovations else 0)

    @property
    def tables(self) -> dict[str, tuple[int, str]]:
        """The width and the type of each array that `look` makes."""
        tables = {"traits": (KURTOSIS + 1, "f8")}
        if self.shape:
            tables["spectra"] = self.n, "f4"
        if self.has_missing or not self.shape:
            tables["values"] = self.n, "f4"
        if self.has_missing:
            tables["scaling"] = 4, "f8"
        if self.scores:
            tables["atoms"] = 2 * ATOMS, "f8"
        if self.backend:
            tables |= {"quantised": (math.prod(self.backend.shape(self.n)), "i4"), "bounds": (3, "f4")}
        return tables

    def _transformed(self, z: Floats) -> Floats:
        assert self.shape
        series = (np.nan_to_num(z) if self.has_missing else z).reshape(len(z), *self.shape[:-1], -1)
        return scipy.fft.dctn(series, axes=range(1, series.ndim), norm="ortho").reshape(z.shape)

    def look(self, positions: Index, row_sums: Floats | None = None) -> dict[str, NDArray[Any]]:
        """The `tables`. Each row's squares, and what even variances would make them, are added to `row_sums`."""
        out = {name: np.empty((length(positions), width), kind) for name, (width, kind) in self.tables.items()}
        regressions = [regression.read() for regression in self.regressions]
        precision = 0.0 if self.scores or self.steps.ranks else self.steps.precision
        for group, arranged in self.steps.arranged(positions):
            # Ranks come before any regression, whose residuals would put the ties in the regressors' order.
            x = self.steps.ranked(arranged) if self.scores or self.steps.ranks else arranged
            x = _normal_scores(x) if self.scores else x
            variables = _described(residuals(x, regressions, precision) if regressions else x)
            if self.shape and self.innovations:
                series = _unit_vectors(variables).reshape(len(x), -1, self.shape[-1])
                variables = _described(innovations(series).reshape(len(x), -1))
            vectors = z = _unit_vectors(variables)
            traits = traits_of(variables)
            if "values" in out:
                out["values"][group] = z
            if self.shape:
                out["spectra"][group] = vectors = self._transformed(z)
                power = np.square(vectors)
                traits[:, OWN_TIME] = (self.n - 1) * np.einsum("ij,ij->i", power, power) / 3
                traits[:, HOLD] = hold_lengths(arranged)
                if self.has_missing:
                    traits[:, [NEXT, LATER]] = persistence(z, np.ceil(traits[:, OWN_TIME]).clip(1).astype(np.intp))
            if self.scores:
                out["atoms"][group] = atoms(z, np.fmin.reduce(z, axis=1), np.fmax.reduce(z, axis=1)).reshape(len(z), -1)
            if self.backend:
                quantised, bounds = self.backend.encode(vectors, abs(vectors).max(axis=1).clip(1e-9))
                out["quantised"][group], out["bounds"][group] = quantised.reshape(len(z), -1), bounds.T
            if row_sums is not None:
                row_sums += np.nansum(z * z, axis=0), (1 / traits[:, COUNT]) @ (z == z)
            out["traits"][group] = traits
        if self.has_missing:  # sums on shared rows take each vector to be centred and of length 1 to the last digit
            out["scaling"] = _described(out["values"]).with_lengths(1.0).scaling.read(slice(0, length(positions)))
        return out

    def viewed(self, tables: dict[str, Panels], workspace: Workspace) -> Viewed:
        def unscaled(name: str) -> Standardised:
            return Standardised.scaled(tables[name], workspace, np.ones(tables[name].variables.size))

        spectra = unscaled("spectra") if self.shape else None
        data = Standardised(tables["values"], tables["scaling"]) if self.has_missing else spectra or unscaled("values")
        correlations = Correlations(data, self.has_missing, self.min_overlap)
        prefilter = Prefilter(self.backend, self.n, tables["quantised"], tables["bounds"]) if self.backend else None
        return Viewed(tables["traits"], correlations, spectra, tables.get("atoms"), filled_of(correlations), prefilter)

    def at_hand(self, positions: Index) -> Viewed:
        """These variables, numbered from 0."""
        return self.viewed({name: IN_MEMORY.matrix(table) for name, table in self.look(positions).items()}, IN_MEMORY)
