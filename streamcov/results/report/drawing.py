"""Draws a result's curves, maps and matrices on Matplotlib axes."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from streamcov.results.band import Band
from streamcov.results.describe import tau_text
from streamcov.results.graph import Graph
from streamcov.results.report.digest import Binned
from streamcov.sources.coordinates import geographic
from streamcov.sources.source import CONTIG, POSITION

BLUE, ORANGE, GREY, LIGHT = "#1f6fb2", "#d9730d", "#6b7280", "#d8dbe0"
STYLE: Any = {"text.parse_math": False, "legend.edgecolor": "none"}
MOST_POINTS, MOST_CELLS = 1200, 500  # along a curve, and along a map's side
SIZES = {"correlation": "|r|", "covariance": "|covariance|", "adaptive": "adaptive score"}


def short(value: float, _: Any = None) -> str:
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if size <= abs(value) < 1e12:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def _plain_log(axis: Any, low: Any, high: Any) -> None:
    """Ticks as plain numbers: typeset powers would take longer than the whole figure."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8))
    axis.set_major_formatter(FuncFormatter(short))
    axis.set_minor_locator(NullLocator())


def _logarithmic(ax: Axes, axes: str) -> None:
    for name in axes:
        low, high = getattr(ax.dataLim, f"interval{name}")
        if high > 8 * low:
            ax.set(**{f"{name}scale": "log"})
            _plain_log(getattr(ax, f"{name}axis"), *getattr(ax, f"get_{name}lim")())


def _thinned(size: int, *kept: int) -> Any:
    return np.union1d(np.geomspace(1, max(1, size), MOST_POINTS).astype(int) - 1, np.array(kept, int))[:size]


def _lag_name(band: Band) -> str:
    return "variables" if band.unit == "index" else band.unit


def sure(ax: Axes, band: Band) -> None:
    """Each curve is divided by the size of its own least value, so that both minima show."""
    curves, shown = band.curves, list[Any]()
    for name, label, colour in (
        ("sure_aic", "c = 2", BLUE),
        ("sure_bic", "c = log n", ORANGE),
        ("sure", f"c = {band.c:g}", "black"),
    ):
        values, taus = curves[name].values, curves["tau"].values
        if any(np.array_equal(values, other) for other in shown):
            continue
        best, some = int(values.argmin()), _thinned(len(values), int(values.argmin()))
        relative = 1 + (values - values[best]) / (abs(values[best]) or 1)
        ax.plot(
            taus[some], relative[some], color=colour, label=f"{label}: least at τ = {taus[best]:,} {_lag_name(band)}"
        )
        ax.plot(taus[best], 1, "o", color=colour)
        shown.append(values)
    least, far = float(curves["sure"].min()), _thinned(curves.sizes["far_tau"])
    if len(far):
        bound = 1 + (curves["lower_bound"].values[far] - least) / (abs(least) or 1)
        ax.plot(curves["far_tau"].values[far], bound.clip(0.5), "--", color=GREY, label="proven lower bound")
    if band._facts.given:
        ax.axvline(band.tau, color=GREY, linewidth=1, label=f"the given τ = {tau_text(band.tau, band.unit)}")
    _logarithmic(ax, "xy")
    ax.set(xlabel=f"bandwidth τ ({_lag_name(band)})", ylabel="SURE ÷ its least value")
    ax.legend()


def decay(ax: Axes, band: Band) -> None:
    """A lag is worth keeping where its squares are about twice the noise."""
    lags = band.curves[["A", "B", "pairs"]].to_dataframe().reset_index().query("lag > 0 and pairs > 0")
    groups = lags.groupby((30 * np.log10(lags["lag"].astype(float))).round())
    sums = groups.sum().query("pairs >= pairs.median() / 50")  # a few pairs say more of their variances than of the lag
    places = groups["lag"].mean()[sums.index]
    ax.plot(places, sums["A"] / sums["pairs"], color=BLUE, marker="." if len(sums) < 30 else None, label="observed")
    ax.plot(places, sums["B"] / sums["pairs"] / band.effective_n, color=GREY, label="noise floor")
    ax.axvline(band.tau, color=ORANGE, linewidth=1, label=f"τ = {tau_text(band.tau, band.unit)}")
    _logarithmic(ax, "xy" if (sums["A"] > 0).any() else "x")
    ax.set(xlabel=f"distance ({_lag_name(band)})", ylabel="mean squared covariance")
    ax.legend()


def linkage(ax: Axes, means: "pd.Series[float]", effective_n: float) -> None:
    ax.plot(means.index / 1e3, means.to_numpy(), ".-", color=BLUE, label="pairs in the band")
    ax.axhline(1 / effective_n, color=GREY, label="unlinked: 1 / n")
    _logarithmic(ax, "x")
    ax.set(xlabel="distance (kb)", ylabel="mean r²", ylim=(0, None))
    ax.legend()


def edges(ax: Axes, graph: Graph) -> None:
    curves = graph.curves[["edges", "chance"]].to_dataframe()
    curves[["edges", "chance"]] = curves[["edges", "chance"]].where(curves[["edges", "chance"]] > 0)
    ax.plot(curves["edges"][~curves["sampled"]], color=BLUE, label="edges, counted")
    ax.plot(curves["edges"][curves.index <= graph.threshold], "--", color=BLUE, label="below t, sampled")
    if graph._facts.tested_by:  # from its t upward, the rule says what there is to say of chance
        curves["chance"] = curves["chance"].where(curves["sampled"])
    ax.plot(curves["chance"], color=GREY, label="by chance, untested (rows shuffled)")
    ax.axvline(graph.threshold, color=ORANGE, linewidth=1, label=f"t = {graph.threshold:.4g}")
    _logarithmic(ax, ("" if graph._facts.r2 is not None else "x") + "y" * bool(curves["edges"].notna().any()))
    ax.set(xlabel=f"threshold on {SIZES[graph._facts.score]}", ylabel="pairs that reach it")
    ax.legend()


def validation(ax: Axes, curve: xr.DataArray, graph: Graph) -> None:
    best = int(curve.values.argmin())
    shown = curve[: max(3 * best, np.flatnonzero(curve.values != curve.values[-1]).max(initial=0) // 2, 20)]
    ax.plot(shown["threshold"], shown, color=BLUE)
    ax.plot(
        curve["threshold"][best],
        curve[best],
        "o",
        color=ORANGE,
        label=f"least at t = {curve['threshold'].values[best]:.4g}",
    )
    ax.set(xlabel=f"threshold on {SIZES[graph._facts.score]}", ylabel="cross-validation loss")
    ax.legend()


def degrees(ax: Axes, values: Any) -> None:
    width = max(1, -(-int(values.max() + 1) // 60))
    counts = np.bincount(values // width)
    ax.stairs(counts, np.arange(len(counts) + 1) * width - 0.5, fill=True, color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if counts.max() > 200 * np.median(counts[counts > 0]):
        ax.set_ylim(0.5, 2 * int(counts.max()))
        _logarithmic(ax, "y")
    ax.set(xlabel="edges of a variable", ylabel="variables")


def _colour_bar(ax: Axes, picture: Any, label: str) -> None:
    bar = ax.figure.colorbar(picture, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label=label)
    if isinstance(picture.norm, LogNorm):
        _plain_log(bar.ax.yaxis, picture.norm.vmin, picture.norm.vmax)


def _norm(values: Any, may_log: bool) -> Normalize:
    """A few extreme values would leave the rest one colour."""
    finite = values[np.isfinite(values)]
    positive = finite[finite > 0]
    low, high = np.percentile(positive, (1, 99.5)) if len(positive) else (1, 1)
    return LogNorm(low, high) if may_log and high > 50 * low else Normalize(finite.min(initial=0), high)


def matrix(ax: Axes, binned: Binned, label: str) -> None:
    values, end = np.where(binned.values > 0, binned.values, np.nan), len(binned.values) * binned.width - 0.5
    picture = ax.imshow(
        values, "viridis_r", _norm(values, True), interpolation="nearest", extent=(-0.5, end, end, -0.5)
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set(major_formatter=FuncFormatter(short), major_locator=MaxNLocator(5, integer=True))
    ax.set(xlabel="position in the input")
    _colour_bar(ax, picture, label)


def heat_map(ax: Axes, r: Any, names: list[str]) -> None:
    picture = ax.imshow(r, mpl.colormaps["RdBu_r"].with_extremes(bad=LIGHT), vmin=-1, vmax=1)
    names, size = [name if len(name) <= 18 else f"{name[:17]}…" for name in names], min(9, 240 / len(names))
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    ax.set_yticks(range(len(names)), names, fontsize=size)
    _colour_bar(ax, picture, "r")


def _unwrapped(longitude: xr.Variable) -> xr.Variable:
    """Numbered so that the region lies in one piece."""
    ways = longitude, longitude % 360, (longitude + 180) % 360 - 180
    return min(ways, key=lambda way: round(float(way.max() - way.min()) / 5))


def field(ax: Axes, values: xr.DataArray, label: str, may_log: bool) -> None:
    """A map: of a grid, of points, or without coordinates of the last two dimensions. Skipped cells are grey."""
    angles = geographic({name: c.variable for name, c in values.coords.items() if c.ndim})
    dims = list(dict.fromkeys(dim for angle in angles for dim in angle.dims)) if angles else list(values.dims[-2:])
    plane = values.variable.isel({dim: 0 for dim in values.dims if dim not in dims}).transpose(*dims)
    colours: Any = {"cmap": mpl.colormaps["viridis"].with_extremes(bad=LIGHT), "norm": _norm(plane.values, may_log)}
    picture: Any
    if not angles:
        picture = ax.imshow(plane, origin="lower", aspect="auto", interpolation="nearest", **colours)
        ax.set(xlabel=str(dims[1]), ylabel=str(dims[0]))
        return _colour_bar(ax, picture, label)
    lat, lon = (angle.set_dims(plane.sizes).transpose(*dims).values for angle in (angles[0], _unwrapped(angles[1])))
    if len(dims) == 2 and min(plane.shape) > 1 and np.isfinite(lat + lon).all():
        order = [np.arange(size)[:: -(-size // (MOST_CELLS * (k + 1)))] for k, size in enumerate(plane.shape)]
        if angles[1].ndim == 1:
            order[1] = order[1][lon[0, order[1]].argsort()]
        cells = np.ix_(*order)
        picture = ax.pcolormesh(lon[cells], lat[cells], plane.values[cells], shading="nearest", **colours)
    else:
        some = slice(None, None, -(-plane.size // 30_000))
        lon, lat, shown = (each.ravel()[some] for each in (lon, lat, plane.values))
        picture = ax.scatter(
            lon, lat, np.clip(2e4 / len(lon), 2, 70), shown, linewidths=0, plotnonfinite=True, **colours
        )
    ax.set_aspect(1 / max(0.3, np.cos(np.radians(np.nanmean(lat)))))
    ax.set(xlabel="longitude (°E)", ylabel="latitude (°N)")
    return _colour_bar(ax, picture, label)


def track(ax: Axes, values: xr.DataArray, label: str) -> None:
    """Along the genome, or along the input's order. Many variables show as the mean and the range of each stretch."""
    y, x, name = values.values.ravel(), np.arange(values.size, dtype=float), "position in the input"
    if {CONTIG, POSITION} <= set(values.coords) and values.ndim == 1:
        (numbers, contigs), x = pd.factorize(values[CONTIG].values), values[POSITION].values / 1e6
        name = f"position on chromosome {str(contigs[0]).removeprefix('chr')} (Mb)"
        if len(contigs) > 1:
            ends = np.cumsum(pd.Series(x).groupby(numbers).max().to_numpy())
            starts = np.append(0, ends[:-1])
            x, name, wide = x + starts[numbers], "chromosome", np.flatnonzero(ends - starts > ends[-1] / 70)
            named = wide[((ends - starts)[wide] > ends[-1] / 28) | (wide % 2 == 1)]
            ax.set_xticks((starts + ends)[named] / 2, [str(c).removeprefix("chr") for c in contigs[named]], fontsize=8)
            for k in wide[wide % 2 == 1]:
                ax.axvspan(starts[k], ends[k], color="#f0f1f3", linewidth=0, zorder=0)
    if len(y) <= 400:
        ax.plot(x, y, ".", color=BLUE)
    else:
        steps = np.linspace(x.min(), x.max(), 400)
        bins = pd.Series(y).groupby(steps.searchsorted(x)).agg(["min", "mean", "max"]).reindex(range(len(steps)))
        ax.vlines(steps, bins["min"], bins["max"], color="#a9c9e6", linewidth=1.2, label="range")
        ax.plot(steps, bins["mean"], color=BLUE, linewidth=1, label="mean")
        ax.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False)
    ax.set(xlabel=name, ylabel=label)
