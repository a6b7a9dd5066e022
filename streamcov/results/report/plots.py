"""The figures of a result, as its `plot_` methods. Each draws on the axes given, or on new ones, and returns them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamcov.errors import InputError
from streamcov.prepared.variables import USED
from streamcov.results.band import Band
from streamcov.results.graph import Graph
from streamcov.results.report.digest import MOST_ENTRIES, Binned, band_corner, digest_edges, linkage_decay
from streamcov.results.stored import View
from streamcov.sources.coordinates import geographic
from streamcov.sources.source import POSITION

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 64  # variables in a labelled heat map
LABELS = {"degree": "edges", "area_weighted_degree": "share of the area linked", "mean_edge_length": "mean edge length"}


class NoSuchFigure(InputError):
    """This result lacks what the figure shows."""


def _needed(value: Any, what: str) -> Any:
    if value is None or value is False:
        raise NoSuchFigure(f"That figure needs {what}, which this result does not have.")
    return value


@contextmanager
def _canvas(ax: "Axes | None") -> Iterator[tuple[Any, "Axes"]]:
    """The drawing module, which is slow to import, and the axes."""
    import matplotlib as mpl

    from streamcov.results.report import drawing

    with mpl.rc_context(drawing.STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(layout="constrained")[1]
        yield drawing, ax


class Plots(View):
    band: Band | None
    graph: Graph | None

    @cached_property
    def _edge_digest(self) -> tuple[Binned, pd.DataFrame]:
        return digest_edges(_needed(self.graph, "a graph"), self._stored.facts.p)

    @property
    def _curves(self) -> Band:
        return _needed(self.band and self.band._facts.sure is not None and self.band, "a band with a finite SURE")

    @property
    def _estimate(self) -> Band:
        return _needed(self.band and self.band._facts.estimate_stored and self.band, "a stored estimate")

    def plot_sure(self, ax: "Axes | None" = None) -> "Axes":
        """Plot SURE against τ for c = 2 and log n, and the certificate's lower bound.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        band = self._curves
        with _canvas(ax) as (draw, ax):
            draw.sure(ax, band)
        return ax

    def plot_decay(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the mean squared covariance against lag or distance, with the noise floor.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        band = self._curves
        _needed(bool(band.curves["pairs"][1:].any()), "pairs of variables")
        with _canvas(ax) as (draw, ax):
            draw.decay(ax, band)
        return ax

    def plot_ld(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the decay of r² with distance along the genome.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        _needed(self._stored.facts.input.dosage and self._estimate.taper == "band", "a band of genotypes")
        means = linkage_decay(self._estimate, self._stored.variables[POSITION].values)
        _needed(len(means) > 1, "enough pairs within the band")
        with _canvas(ax) as (draw, ax):
            draw.linkage(ax, means, self._estimate.effective_n)
        return ax

    def plot_edges(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the number of edges against the threshold, beside that by chance.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        graph = _needed(self.graph, "a graph")
        with _canvas(ax) as (draw, ax):
            draw.edges(ax, graph)
        return ax

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the cross-validation loss against the threshold.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        curve = _needed(self.graph and self.graph.cv, "the rule cv")
        with _canvas(ax) as (draw, ax):
            draw.validation(ax, curve, self.graph)
        return ax

    def plot_degrees(self, ax: "Axes | None" = None) -> "Axes":
        """Plot how many variables have each number of edges.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        values = _needed(self.graph, "a graph").degree.values.ravel()[self._stored.labels.used]
        with _canvas(ax) as (draw, ax):
            draw.degrees(ax, values)
        return ax

    def plot_matrix(self, ax: "Axes | None" = None) -> "Axes":
        """Plot where the edges lie in the matrix; or without a graph, the band's correlations.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if self.graph:
            binned, label = self._edge_digest[0], "share of pairs that are edges"
        else:
            band = self._estimate
            _needed(band.unit == "index" or band._facts.entries <= MOST_ENTRIES, "a smaller estimate")
            binned, label = band_corner(band, self._stored.facts.p), "mean |r|"
        with _canvas(ax) as (draw, ax):
            draw.matrix(ax, binned, label)
        return ax

    def plot_heat_map(self, ax: "Axes | None" = None) -> "Axes":
        """Plot every correlation that the result holds, by name, for up to 64 variables.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        labels = self._stored.labels
        used = _needed(len(labels.used) <= MOST_NAMED and labels.used, f"at most {MOST_NAMED} variables")
        r = np.eye(len(used))
        if self.band and "r" in self.band.curves:
            r = self.band.curves["r"].values.copy()
        elif self.band and self.band._facts.estimate_stored and self.band.taper == "band":
            r = self.band.block(used, correlation=True).values
        for batch in self.graph.batches() if self.graph else ():
            i, j = used.searchsorted(batch["i"]), used.searchsorted(batch["j"])
            r[i, j] = r[j, i] = batch["r"]
        with _canvas(ax) as (draw, ax):
            draw.heat_map(ax, np.where(r == 0, np.nan, r), labels.names(used))
        return ax

    @property
    def _is_spatial(self) -> bool:
        variables = self._stored.variables
        located = geographic({name: c.variable for name, c in variables.coords.items() if c.ndim})
        return bool(located) or sum(size > 1 for dim, size in variables.sizes.items() if dim != "var") > 1

    def plot_map(self, name: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Plot a value of each variable: a map for grids and stations, and otherwise a track.

        Parameters
        ----------
        name : str, optional
            One of `variables`. By default the degree, or without a graph the variance.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        variables, name = self._stored.variables, name or ("degree" if self.graph else "variance")
        values = _needed(variables.get(name), f"the per-variable values {name!r}").where(variables["status"] == USED)
        units = variables[name].attrs.get("units", "1")
        label = LABELS.get(name, name) + ("" if units == "1" else f" ({units})")
        with _canvas(ax) as (draw, ax):
            if self._is_spatial:
                draw.field(ax, values, label, name == "variance")
            else:
                draw.track(ax, values, label)
        return ax
